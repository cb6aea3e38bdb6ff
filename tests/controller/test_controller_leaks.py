"""Processes that conftests and plugins start in the controller end with the run."""

import os
import signal
import sys

import pytest
from harness import Run, is_alive, wait_until

LEAKY = """
    if not worker():
        sleeper("child")
        sleeper("own session", start_new_session=True)
        os.system("(setsid env -i /bin/sleep 3601 &)")
"""
DETACHED = "stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL"


@pytest.fixture(autouse=True)
def one_test(project):
    project.tests("def test_a(): pass")
    project.warden_args += ["-n2", "-Wignore"]


@pytest.mark.start_methods("fork", "spawn")
def test_leaks_are_killed_and_listed(project):
    result = project.conftest(LEAKY).run()
    result.expect("1 passed", "in the controller, killed", " child", "own session", "sleep 3601")


def test_leaks_can_fail_the_run(project):
    result = project.conftest(LEAKY).run("--warden-leaks=fail")
    assert result.code == 1
    assert "left processes running" in result.out


def test_leaks_can_be_kept(project):
    result = project.conftest(LEAKY).start("--warden-leaks=keep").wait(survivors=True)
    result.expect("1 passed", "in the controller, left running")
    assert len(project.survivors()) == 3


@pytest.mark.interpreter
def test_a_process_that_an_atexit_handler_starts_is_a_leak(project):
    project.conftest("import atexit\nif not worker(): atexit.register(sleeper, 'late')")
    project.run().expect("1 passed", " late")


@pytest.mark.parametrize("launcher", [["-m", "pytest"], ["main.py"]], ids=["pytest", "main"])
@pytest.mark.parametrize("register", ["config.add_cleanup", "atexit.register"])
def test_a_conftest_can_stop_its_own_process(project, register, launcher):
    project.write("main.py", "import sys, pytest\nsys.exit(pytest.main(sys.argv[1:]))")
    project.conftest(f"""
        import atexit, functools
        def stop(child):
            note("status", child.poll()); child.terminate()
        def pytest_configure(config):
            if not worker(): {register}(functools.partial(stop, sleeper()))
    """)
    result = project.python(*launcher, *project.arguments("--warden-leaks=fail"))
    assert "leaked" not in result.expect("1 passed").out
    assert project.notes("status") == [None]


@pytest.mark.interpreter
def test_multiprocessings_helpers_are_not_leaks(project):
    project.conftest("""
        import multiprocessing
        def pytest_sessionstart():
            if not worker():
                with multiprocessing.get_context("forkserver").Pool(1) as pool:
                    assert pool.apply(abs, [-1]) == 1
    """)
    project.start("--warden-leaks=fail").wait(survivors=True).expect("1 passed")
    wait_until(lambda: not project.survivors())


@pytest.mark.parametrize("kill", [os.kill, os.killpg])
@pytest.mark.parametrize("hook", ["pytest_sessionstart", "pytest_unconfigure"])
def test_leaks_die_with_a_killed_controller(project, hook, kill):
    project.conftest(f"""{LEAKY}
    def {hook}():
        if not worker(): note("in"); hang()
    """)
    run = project.start()
    project.wait_for("in")
    kill(run.process.pid, signal.SIGKILL)
    run.wait(survivors=True)
    wait_until(lambda: not project.survivors())


def test_a_calling_programs_processes_are_untouched(project):
    project.conftest(f"{LEAKY}        note('in'); wait_for('started')")
    project.write(
        "main.py",
        f"""
        import atexit, resource, threading, pytest
        from helpers import *
        def start(): note("own", subprocess.Popen(["sleep", "3600"], {DETACHED}).pid)
        def meanwhile(): wait_for("in"); start(); note("started"); wait_for("returned")
        def state(): return resource.getrlimit(10), atexit.register  # 10 is RLIMIT_LOCKS.
        start()
        threading.Thread(target=meanwhile).start()
        before = state()
        code = pytest.main(sys.argv[1:])
        note("returned", state() == before)
        start()
        sys.exit(code)
        """,
    )
    run = Run(project, [sys.executable, "main.py", *project.arguments()])
    run.wait(survivors=True).expect("1 passed", "sleep 3601")
    assert project.notes("returned") == [True]
    assert project.survivors() == sorted(project.notes("own"))
    assert not any(map(is_alive, project.notes("pids")))
