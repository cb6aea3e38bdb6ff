import contextlib
import json
import socket
import sys

import pytest
from editors import Editor, port_of
from harness import Run, wait_until

DEBUG = ("--warden-debug", "--warden-debug-port=0")
APP = """
    def check(value):
        assert value == 2
    def inner(table):
        return table["missing"]
    def outer():
        return inner({})
    def boom():
        raise ValueError("boom")
    def late():
        return 1
"""
MATRIX = """
    import functools, app
    def wrapped(function):
        @functools.wraps(function)
        def wrapper(): return function()
        return wrapper
    @pytest.fixture
    def broken(): raise RuntimeError("no database")
    def test_assert():
        answer = 41
        assert answer == 42
    @pytest.mark.parametrize("n", [1, 2, 3])
    def test_cases(n): assert n < 3
    def test_raises():
        with pytest.raises(ValueError): raise ValueError
    def test_raises_in_a_call():
        with pytest.raises(ValueError): app.boom()
    def test_skips(): pytest.skip()
    def test_prints(): print("said" + " out"); assert False
    def test_helper(): app.check(1)
    def test_deep(): app.outer()
    def test_fixture(broken): pass
    @wrapped
    def test_decorated(): assert 1 == 2
    def test_passes(): app.late()
"""


def stops(editor):
    while stop := editor.next_stop():
        yield stop
        editor.go_on()


@pytest.mark.parametrize("just_my_code", [True, False])
def test_the_matrix_stops_seven_times_and_changes_neither_report_nor_coverage(
    project, just_my_code
):
    project.plugins.append("pytest_cov")
    project.write("app.py", APP).tests(MATRIX)
    args = ("-n2", "--cov=.", "--cov-branch", "--cov-report=json:coverage.json")

    def coverage():
        return json.loads((project.path / "coverage.json").read_bytes())["files"]

    undebugged = project.run(*args)
    expected = (undebugged.cases, coverage())
    run = project.start(*args, *DEBUG)
    editor = Editor.attach(
        port_of(run), justMyCode=just_my_code, filters=["userUnhandled", "raised"]
    )
    seen = []
    for stop in stops(editor):
        kind = editor.ask("exceptionInfo", threadId=editor.thread)["exceptionId"]
        assert (stop["reason"], stop["text"]) == ("exception", kind)
        seen.append(([frame["name"] for frame in editor.frames], editor.frames[0]["line"], kind))
        if seen[-1][0][0] == "test_assert":
            variables = editor.locals()
            assert variables["answer"] == "41"
            assert not any(name.startswith("@py") for name in variables)
    assert sorted((names[0], line, kind) for names, line, kind in seen) == [
        ("broken", 8, "RuntimeError"),
        ("check", 2, "AssertionError"),
        ("inner", 4, "KeyError"),
        ("test_assert", 11, "AssertionError"),
        ("test_cases", 13, "AssertionError"),
        ("test_decorated", 24, "AssertionError"),
        ("test_prints", 19, "AssertionError"),
    ]
    beneath = {names[0]: names[1:] for names, _, _ in seen}
    assert (beneath["inner"][:2], beneath["test_decorated"][0]) == (
        ["outer", "test_deep"],
        "wrapper",
    )
    result = run.wait().expect("6 failed, 5 passed, 1 skipped, 1 error", "said out")
    assert (result.cases, coverage()) == expected
    assert "leaked" not in result.out


def test_expected_failures_never_stop_and_unittest_keeps_its_order(project):
    project.tests("""
        import unittest
        @pytest.mark.xfail
        def test_xfail(): assert False
        def test_import(): pytest.importorskip("no_such_module")
        class Case(unittest.TestCase):
            def setUp(self): self.addCleanup(note, "order", "cleanup")
            def tearDown(self): note("order", "tearDown")
            def test_skips(self): self.skipTest("no")
            def test_fails(self): self.assertEqual(1, 2)
    """)
    run = project.start(*DEBUG)
    editor = Editor.attach(port_of(run), justMyCode=False)
    assert [editor.frames[0]["name"] for _ in stops(editor)] == ["test_fails"]
    run.wait().expect("1 failed, 2 skipped, 1 xfailed")
    assert project.notes("order") == ["tearDown", "cleanup"] * 2


@pytest.mark.start_methods("fork", "spawn")
def test_a_hang_is_inspected_before_the_kill_while_others_run_on(project):
    project.tests("""
        @pytest.mark.timeout(1)
        def test_hangs():
            sleeper(); lock = threading.Lock(); lock.acquire()
            lock.acquire()
        def test_other(): wait_for("stopped"); note("ran")
    """)
    run = project.start("-n2", "--warden-grace=1", "-Wignore", *DEBUG)
    editor = Editor.attach(port_of(run))
    assert "test_hangs timed out" in run.so_far
    for _ in stops(editor):
        project.note("stopped").wait_for("ran")
        assert (editor.frames[0]["name"], editor.frames[0]["line"]) == ("test_hangs", 5)
        assert editor.evaluate("time.sleep(1.5) or lock.locked()") == "True"
    run.wait().expect("1 failed, 1 passed", "Timeout: the test exceeded 1s")


TWO_FAILURES = "def test_a(): assert False\ndef test_b(): assert False"


def test_a_hold_expires_without_an_editor(project):
    project.warden_args = []
    result = project.tests(TWO_FAILURES).run(*DEBUG, "--warden-debug-hold=0.3", "-q")
    assert result.expect("2 failed").out.count("waits 0.3s for a debugger at 127.0.0.1:") == 2


def test_a_hold_expires_under_an_editor_that_says_nothing(project):
    run = project.tests("def test_a(): assert False").start(*DEBUG, "--warden-debug-hold=6")
    editor = Editor.attach(port_of(run))
    assert editor.next_stop()
    editor.event("continued")
    run.wait().expect("1 failed")


def test_after_an_editor_drops_the_next_one_gets_the_next_failure(project):
    run = project.tests(TWO_FAILURES).start(*DEBUG)
    for name in ("test_a", "test_b"):
        run.read_until(f"{name} failed")
        editor = Editor.attach(port_of(run))
        assert editor.next_stop()
        assert editor.frames[0]["name"] == name
        editor.close()
    run.wait().expect("2 failed")


def test_an_editor_that_leaves_while_debugpy_loads_lets_the_worker_go_on(project):
    project.conftest("""
        def on_event(event, arguments):
            if event == "import" and arguments[0] == "debugpy": note("loading"); wait_for("left")
        def pytest_runtest_setup(): sys.addaudithook(on_event)
    """)
    run = project.tests(TWO_FAILURES).start(*DEBUG)
    editor = Editor.attach(port_of(run))
    project.wait_for("loading")
    editor.ask("disconnect")
    editor.close()
    project.note("left")
    editor = Editor.attach(port_of(run))
    assert [editor.frames[0]["name"] for _ in stops(editor)] == ["test_b"]
    run.wait().expect("2 failed")


def test_ending_the_process_never_turns_the_run_green(project):
    run = project.tests(TWO_FAILURES).start(*DEBUG)
    editor = Editor.attach(port_of(run))
    editor.next_stop()
    editor.send(
        "evaluate", expression="os._exit(0)", frameId=editor.frames[0]["id"], context="repl"
    )
    assert editor.next_stop()
    editor.ask("disconnect", terminateDebuggee=True)
    run.wait().expect("2 failed, 1 error", "the debugger ended the run", code=2)


STEPPED = "def test_a():\n    value = 1\n    value += 1\n    assert value == 2\ndef test_b(): assert False"


def test_from_the_start_breakpoints_and_steps_work_and_the_clock_stands(project):
    project.plugins.append("pytest_cov")
    run = project.tests(STEPPED).start(
        "-n2", "--cov=.", "--timeout=3", "--warden-debug-from-start", "--warden-debug-port=0"
    )
    editor = Editor.attach(port_of(run), [(project.path / "test_it.py", 4)])
    assert editor.next_stop()["reason"] == "breakpoint"
    assert editor.evaluate("time.sleep(3.2) or value") == "1"
    editor.go_on("next")
    assert editor.next_stop()["reason"] == "step"
    assert editor.evaluate("value") == "2"
    editor.go_on()
    assert [editor.frames[0]["name"] for _ in stops(editor)] == ["test_b"]
    run.wait().expect("1 failed, 1 passed")


def test_the_editor_learns_what_debugpy_made_of_each_breakpoint(project):
    project.tests("def test_a():\n    value = 1\n\n    assert value == 1")
    run = project.start("--warden-debug-from-start", "--warden-debug-port=0")
    empty_line, no_file = (project.path / "test_it.py", 4), (project.path / "missing.py", 1)
    editor = Editor.attach(port_of(run), [empty_line, no_file])
    assert [status["verified"] for status in editor.breakpoints] == [False, False]
    updates = [editor.event("breakpoint")["body"]["breakpoint"] for _ in range(2)]
    moved, missing = ({u["id"]: u for u in updates}[status["id"]] for status in editor.breakpoints)
    assert (moved["verified"], moved["line"]) == (True, 3)
    assert (missing["verified"], "does not exist" in missing["message"]) == (False, True)
    assert editor.next_stop()
    assert editor.frames[0]["line"] == 3
    later = editor.set_breakpoint(project.path / "test_it.py", 99)
    assert (later["verified"], later["line"]) == (True, 5)
    editor.go_on()
    assert [editor.frames[0]["line"] for _ in stops(editor)] == [5]
    run.wait().expect("1 passed")


def test_a_running_test_can_be_paused(project):
    project.tests("""
        def test_a():
            note("began")
            while not noted("done"): time.sleep(0.01)
    """)
    run = project.start("--warden-debug-from-start", "--warden-debug-port=0")
    editor = Editor.attach(port_of(run))
    project.wait_for("began")
    editor.ask("pause", threadId=editor.ask("threads")["threads"][0]["id"])
    assert editor.next_stop()["reason"] == "pause"
    project.note("done")
    editor.go_on()
    run.wait().expect("1 passed")


def test_launched_under_a_debugger_breakpoints_are_hit_and_no_timeout_fires(project):
    project.plugins += ["xdist", "timeout"]
    project.tests(STEPPED).write("pytest.ini", "[pytest]\naddopts = --warden -n2 --timeout=1")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    debugpy = [
        sys.executable,
        "-m",
        "debugpy",
        "--listen",
        f"127.0.0.1:{port}",
        "--wait-for-client",
    ]
    run = Run(project, [*debugpy, "-m", "pytest", *project.arguments(warden=False)])

    def attach():
        """debugpy accepts an editor a moment before it has a program, and then drops that editor."""
        with contextlib.suppress(ConnectionError):
            return Editor.attach(port, [(project.path / "test_it.py", 4)], redirectOutput=False)

    editor = wait_until(attach)
    assert editor.next_stop()["reason"] == "breakpoint"
    editor.evaluate("time.sleep(1.5)")
    editor.go_on()
    editor.event("terminated")
    editor.close()
    run.wait(survivors=True).expect("1 failed, 1 passed", "under a debugger")


def test_a_port_in_use_and_a_missing_debugpy_are_usage_errors(project):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = project.tests(STEPPED).run(
            "--warden-debug", f"--warden-debug-port={taken.getsockname()[1]}"
        )
    assert (result.code, "choose another port" in result.out) == (4, True)
    result = project.write("debugpy.py", "").run("--warden-debug")
    assert (result.code, "pip install 'debugpy>=1.8.22'" in result.out) == (4, True)
