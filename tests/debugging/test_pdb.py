import subprocess
import time

import pytest
from terminals import Terminal

PROMPT = "(Pdb) "


@pytest.mark.start_methods("fork", "spawn")
def test_workers_take_turns_while_other_output_waits_and_clocks_stand(project):
    project.tests("""
        @pytest.mark.parametrize("n", [1, 2])
        def test_fails(n):
            note("in"); wait_for("in", 3)
            answer = n * 111
            assert False
        @pytest.mark.timeout(0)
        def test_runs_on(): note("in"); wait_for("prompted")
        def test_later(): note("ran")
    """)
    terminal = Terminal(
        project, "-n3", "--pdb", "--timeout=3", "--warden-chunk-size=1", "--warden-work-stealing"
    )
    assert "assert False" in terminal.expect(PROMPT)
    project.note("prompted").wait_for("ran")
    time.sleep(3.2)  # Past the deadline of both tests.
    answers = []
    for turn in range(2):
        terminal.type("p 'is', answer\n")
        shown = terminal.expect(PROMPT)
        answers += [n for n in (111, 222) if str(n) in shown]
        assert "PASSED" not in shown
        terminal.type("c\n")
        if turn == 0:
            assert "test_later PASSED" in terminal.expect(PROMPT)
    assert sorted(answers) == [111, 222]
    assert "Timeout" not in terminal.wait().expect("2 failed, 2 passed").out


@pytest.mark.parametrize("capture", ["fd", "sys", "no"])
def test_breakpoint_steps_and_gives_capture_back(project, capture):
    project.tests("""
        def test_stops():
            value = 41
            breakpoint()
            value += 1
            print("after" + "wards")
            assert value == 0
        def test_other(): pass
    """)
    terminal = Terminal(project, "-n2", f"--capture={capture}")
    terminal.expect(PROMPT)
    terminal.type("until 6\n")
    terminal.expect(PROMPT)
    terminal.type("!note('in'); [time.sleep(0.01) for _ in range(9999)]\n")
    project.wait_for("in")
    terminal.type("\x03")
    terminal.expect("KeyboardInterrupt")
    terminal.expect(PROMPT)
    terminal.type("p value\n")
    terminal.expect("42\n")
    terminal.type("c\n")
    result = terminal.wait().expect("1 failed, 1 passed", "afterwards")
    assert ("Captured stdout call" in result.out) == (capture != "no")


def test_trace_stops_at_each_test_and_at_a_breakpoint_that_was_set(project):
    project.tests("def test_a():\n    x = 1\n    x = 2\n    x = 3\ndef test_b(): pass")
    terminal = Terminal(project, "--trace")
    for keys, shown in [("b 5\n", "Breakpoint 1"), ("c\n", "-> x = 3"), ("c\n", "test_b()")]:
        terminal.expect(PROMPT)
        terminal.type(keys)
        terminal.expect(shown)
    terminal.expect(PROMPT)
    terminal.type("c\n")
    terminal.wait().expect("2 passed")


def test_quitting_ends_the_run_and_opens_no_other_prompt(project):
    project.tests("""
        @pytest.mark.parametrize("n", range(2))
        def test_fails(n): note("in"); wait_for("in", 2); assert False
    """)
    terminal = Terminal(project, "-n2", "--pdb")
    terminal.expect(PROMPT)
    terminal.type("q\n")
    result = terminal.wait()
    assert (result.code, result.out.count("entering PDB")) == (2, 1)
    assert "Quitting debugger" in result.out


def test_a_timeout_opens_the_prompt_where_the_test_hangs(project):
    project.tests("def test_hangs():\n    lock = threading.Lock(); lock.acquire(); lock.acquire()")
    terminal = Terminal(project, "--pdb", "--timeout=1")
    terminal.expect(PROMPT)
    terminal.type("p lock.locked()\n")
    terminal.expect("True")
    terminal.type("c\n")
    terminal.wait().expect("1 failed", "Timeout: the test exceeded 1s")


def test_a_worker_that_dies_at_the_prompt_passes_the_terminal_on(project):
    project.tests("def test_a(): breakpoint(); pass\ndef test_b(): breakpoint(); pass")
    terminal = Terminal(project, "-n2")
    for keys in ("os._exit(0)\n", "c\n"):
        terminal.expect("PDB set_trace")
        terminal.expect(PROMPT)
        terminal.type(keys)
    terminal.wait().expect("1 failed, 1 passed", "exit code 0")


def test_commands_from_a_pipe_are_shared_out(project):
    project.tests("def test_a(): breakpoint(); pass\ndef test_b(): breakpoint(); pass")
    run = project.start("-n2", stdin=subprocess.PIPE)
    run.process.stdin.write(b"p 6 * 7\nc\np 6 * 8\nc\n")
    run.wait().expect("2 passed", "42", "48")


def test_a_forgotten_breakpoint_does_not_hang_a_run_that_nobody_watches(project):
    project.tests("def test_a():\n    breakpoint()\n    pass")
    run = project.start("--warden-debug-hold=1", "--warden-grace=1", stdin=subprocess.PIPE)
    run.read_until("1 failed")
    run.wait().expect("1 failed", "Timeout")


def test_a_run_that_is_ended_at_the_prompt_still_tears_down(project):
    project.tests("""
        @pytest.fixture
        def resource():
            yield
            note("down")
        def test_fails(resource): assert False
    """)
    terminal = Terminal(project, "--pdb")
    terminal.expect(PROMPT)
    terminal.run.process.terminate()
    terminal.expect("1 failed")
    assert terminal.echoes()
    assert (terminal.wait().code, project.notes("down")) == (2, [True])
