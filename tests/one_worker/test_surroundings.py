"""The only worker has pytest's own standard streams, and whatever a launcher has set up."""

import subprocess

import pytest
from terminals import Terminal

LAUNCHER = """
    import random, sys, threading, time, pytest, settings
    settings.MODE = "test"
    random.seed(1)
    threading.Thread(target=time.sleep, args=[3600], daemon=True).start()
    sys.exit(pytest.main(sys.argv[1:]))
"""


@pytest.mark.start_methods("fork", "spawn")
def test_a_prompt_is_shown_before_its_answer_is_read(project):
    run = project.tests("def test_asks(): assert input('code? ') == '7'").start(
        "-s", "--timeout=30", stdin=subprocess.PIPE
    )
    run.read_until("code? ")
    run.process.stdin.write(b"7\n")
    run.wait().expect("1 passed")


@pytest.mark.start_methods("fork", "spawn")
def test_capture_still_keeps_standard_input_from_a_test(project):
    project.tests("def test_reads(): assert os.read(0, 9) == b''")
    project.run(stdin=subprocess.PIPE).expect("1 passed")


@pytest.mark.parametrize("workers", ["-n1", "-n2"])
def test_a_launchers_state_reaches_the_worker_and_its_replacement(project, workers):
    project.write("settings.py", "MODE = 'live'").write("unknown.py", "").write("run.py", LAUNCHER)
    project.tests("""
        import settings
        def test_crashes(): os._exit(1)
        @pytest.mark.parametrize("n", range(2))
        def test_mode(n): assert settings.MODE == "test"
    """)
    project.python("run.py", *project.arguments(workers, "-punknown")).expect("1 failed, 2 passed")


def test_a_launchers_seed_is_kept(project):
    project.write("settings.py", "").write("run.py", LAUNCHER)
    project.tests("def test_draws(): import random; note('drawn', random.random())")
    for warden in (False, True):
        project.python("run.py", *project.arguments(warden=warden)).expect("1 passed")
    assert len(set(project.notes("drawn"))) == 1


def test_without_capture_a_test_has_a_terminal_if_pytest_has(project):
    project.tests("""
        def test_asks():
            assert all(map(os.isatty, range(3))) and input("code? ") == "7"
    """)
    terminal = Terminal(project, "-s", "--timeout=30")
    terminal.expect("code? ")
    terminal.type("7\n")
    terminal.wait().expect("1 passed")


def test_a_launcher_keeps_its_arguments_its_streams_and_its_plugins_records(project):
    project.tests("def test_a(): print('printed')\ndef test_b(): assert False").write(
        "run.py",
        """
        import contextlib, io, sys, pytest, helpers
        class Recorder:
            def __init__(self): self.outcomes = []
            def pytest_collection_modifyitems(self, items): self.count, self.items = len(items), items
            @pytest.hookimpl(wrapper=True)
            def pytest_runtest_makereport(self, call):
                report = yield
                self.outcomes += [report.outcome] * (call.when == "call")
                return report
        args, recorder = sys.argv[1:], Recorder()
        with contextlib.redirect_stdout(io.StringIO()) as out:
            pytest.main(args, [recorder])
        shown = [text in out.getvalue() for text in ("printed\\n", "Recorder.items could not be")]
        helpers.note("seen", [args == sys.argv[1:], recorder.count, recorder.outcomes, shown])
        """,
    )
    project.python("run.py", *project.arguments("-s"))
    assert project.notes("seen") == [[True, 2, ["passed", "failed"], [True, True]]]
