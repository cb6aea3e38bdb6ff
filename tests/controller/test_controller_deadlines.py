"""Deadlines hold for the code that conftests and plugins run in the controller."""

import signal
import time
from pathlib import Path

import pytest
from harness import wait_until
from terminals import Terminal

CULPRIT = "import atexit\ndef culprit():\n    if not worker(): {}\n"
WRAPPER = "@pytest.hookimpl(wrapper=True)\n"
BEFORE_TESTS = {
    "import": "culprit()",
    "configure": "def pytest_configure(): culprit()",
    "sessionstart": "def pytest_sessionstart(): culprit()",
}
IN_TESTS = {"logreport": "def pytest_runtest_logreport(): culprit()"}
AFTER_TESTS = {
    "sessionfinish": "def pytest_sessionfinish(): culprit()",
    "before yield": WRAPPER + "def pytest_sessionfinish(): culprit(); return (yield)",
    "after yield": WRAPPER + "def pytest_sessionfinish(): yield; culprit()",
    "summary": "def pytest_terminal_summary(): culprit()",
    "unconfigure": "def pytest_unconfigure(): culprit()",
    "cleanup": "def pytest_configure(config): config.add_cleanup(culprit)",
    "thread": "threading.Thread(target=culprit).start()",
    "atexit": "atexit.register(culprit)",
}
PLACES = BEFORE_TESTS | IN_TESTS | AFTER_TESTS
TIMEOUT = ("-n2", "--timeout=1", "--warden-grace=1")
HARD_EXIT = "cannot be interrupted"


@pytest.fixture(autouse=True)
def one_test(project):
    project.tests("def test_a(): pass")


def assert_interrupted(result):
    assert result.code == 1
    assert "in the controller" in result.out
    assert "in culprit" in result.out
    assert HARD_EXIT not in result.out
    assert "ControllerTimeout" not in result.out
    assert result.counts
    assert result.junit_file.exists()


@pytest.mark.parametrize("place", PLACES)
def test_the_session_timeout_interrupts_a_hang_anywhere(project, place):
    project.conftest(CULPRIT.format("hang()") + PLACES[place])
    assert_interrupted(project.run("-n2", "--session-timeout=3"))


@pytest.mark.parametrize("place", [*IN_TESTS, *AFTER_TESTS])
def test_the_test_timeout_bounds_a_conftest(project, place):
    project.conftest(CULPRIT.format("hang()") + PLACES[place])
    result = project.run(*TIMEOUT)
    assert_interrupted(result)
    assert "exceeded 1s" in result.out
    assert place in IN_TESTS or ("test_a", "passed") in result.cases


@pytest.mark.parametrize("place", ["import", "logreport", "summary", "atexit"])
def test_a_hang_that_holds_the_gil_ends_the_process(project, place):
    stuck = "sleeper(start_new_session=True); hang_holding_the_gil()"
    project.conftest(CULPRIT.format(stuck) + PLACES[place])
    result = project.start("-n2", "--session-timeout=4", "--warden-grace=0").wait(survivors=True)
    assert result.code == 1
    assert HARD_EXIT in result.out
    assert "in culprit" in result.out
    wait_until(lambda: not project.survivors())


def test_a_hook_that_swallows_the_interrupt_ends_the_process(project):
    project.conftest("""
        def pytest_sessionfinish():
            while not worker():
                try: hang()
                except BaseException: pass
    """)
    result = project.start(*TIMEOUT).wait(survivors=True)
    wait_until(lambda: not project.survivors())
    assert result.code == 1
    assert HARD_EXIT in result.out
    assert "in pytest_sessionfinish" in result.out


def test_a_hang_in_the_interpreters_finalisation_ends_the_process(project):
    project.conftest("""
        class Stuck:
            def __del__(self, sleep=time.sleep): sleep(3600)
        if not worker(): sys.stuck = Stuck()
    """)
    result = project.start("-n2", "--session-timeout=4", "--warden-grace=0").wait(survivors=True)
    wait_until(lambda: not project.survivors())
    assert result.code == 1
    assert HARD_EXIT in result.out


def test_a_plugin_that_hangs_is_bounded_too(project):
    project.conftest("""
        from pytest_warden.controller.supervision import deadlines
        deadlines.PLUGIN_IDLE_LIMIT = 1
    """)
    plugin = "from helpers import *\n" + CULPRIT.format("hang()") + AFTER_TESTS["summary"]
    assert_interrupted(project.write("stuck.py", plugin).run("-pstuck", *TIMEOUT))


def test_a_plugins_slow_report_is_not_a_hang(project):
    project.write(
        "slow.py",
        """
        import ctypes
        from helpers import *
        def pytest_terminal_summary():
            if not worker():
                time.sleep(1.5)
                ctypes.PyDLL(None).sleep(4)
        """,
    )
    project.run("-pslow", *TIMEOUT).expect("1 passed")


def test_a_slow_reader_of_the_output_is_not_a_hang(project):
    project.conftest("""
        def pytest_unconfigure():
            if not worker(): note("in"); print("x" * 1_000_000)
    """)
    run = project.start(*TIMEOUT)
    project.wait_for("in")
    time.sleep(3.5)  # The delay is the subject: longer than the limit and the time to unwind.
    run.wait().expect("1 passed")


def test_a_pdb_prompt_is_not_a_hang(project):
    project.conftest("def pytest_sessionfinish():\n    if not worker(): breakpoint(); pass")
    terminal = Terminal(project, *TIMEOUT)
    terminal.expect("(Pdb)")
    time.sleep(3.5)
    terminal.type("c\n")
    terminal.wait().expect("1 passed")


def test_a_stopped_controller_is_not_hung(project):
    project.conftest("""
        def pytest_sessionfinish():
            if not worker(): os.kill(os.getpid(), signal.SIGSTOP); time.sleep(0.2)
    """)
    run = project.start(*TIMEOUT)
    wait_until(lambda: ") T " in Path(f"/proc/{run.process.pid}/stat").read_text())
    time.sleep(3.5)
    run.process.send_signal(signal.SIGCONT)
    run.wait().expect("1 passed")


def test_threads_that_end_with_the_interpreter_are_not_hung(project):
    project.conftest("""
        import concurrent.futures
        pool = concurrent.futures.ThreadPoolExecutor()
        pool.submit(int)
        threading.Thread(target=threading.main_thread().join).start()
    """)
    project.run(*TIMEOUT).expect("1 passed")


def test_no_deadline_outlasts_pytest_main(project):
    project.conftest(CULPRIT.format("hang()") + AFTER_TESTS["unconfigure"])
    project.write(
        "main.py",
        """
        import os, signal, sys, pytest
        def state():
            handlers = [signal.getsignal(number) for number in signal.valid_signals()]
            return handlers, os.listdir("/proc/self/task")
        before = state()
        print("returned", int(pytest.main(sys.argv[1:])), state() == before)
        """,
    )
    result = project.python("main.py", *project.arguments(*TIMEOUT))
    assert (result.code, result.out.splitlines()[-1]) == (0, "returned 1 True")
