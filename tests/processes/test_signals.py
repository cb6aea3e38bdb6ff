import os
import signal
import subprocess
import time
from pathlib import Path

import pytest
from harness import children, process_status, wait_until

BUSY = """
    @pytest.fixture(scope="session", autouse=True)
    def resource():
        yield
        note("down")
    def test_a(): pass
    def test_c(): pass
    def test_b(): sleeper(start_new_session=True); hang()
    def test_d(): sleeper(start_new_session=True); hang()
    def test_unrun_a(): note("unrun")
    def test_unrun_b(): note("unrun")
"""


@pytest.mark.parametrize("start", ["auto", "fork", "spawn"])
@pytest.mark.parametrize("kill", [os.kill, os.killpg])
def test_nothing_survives_sigkill_of_the_controller(project, start, kill):
    run = project.tests(BUSY).start("-n2", f"--warden-start={start}")
    project.wait_for("pids", 2)
    kill(run.process.pid, signal.SIGKILL)
    run.wait(survivors=True)
    wait_until(lambda: not project.survivors())
    assert list(Path(project.env["TMPDIR"]).glob("pytest-warden-*")) == []


def test_nor_when_a_fork_of_the_controller_holds_its_descriptors(project):
    project.conftest("""
        def pytest_runtest_logstart(nodeid):
            if not worker() and nodeid.endswith("test_b"):
                pid = os.fork() or hang()
                note("fork", pid)
    """)
    run = project.tests(BUSY).start("-n2", "-Wignore", stdout=subprocess.DEVNULL)
    project.wait_for("pids")
    project.wait_for("fork")
    run.process.kill()
    run.wait(survivors=True)
    wait_until(lambda: not project.survivors())


@pytest.mark.start_methods("fork", "spawn")
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_an_interrupt_tears_down_and_reports(project, number):
    run = project.tests(BUSY).start("-n2", "-Wignore")
    project.wait_for("pids", 2)
    os.killpg(run.process.pid, number)
    result = run.wait().expect("2 passed", "Interrupted", code=2)
    assert result.cases == [
        ("test_a", "passed"),
        ("test_c", "passed"),
    ]
    assert (project.notes("down"), project.notes("unrun")) == ([True, True], [])


@pytest.mark.start_methods("fork", "spawn")
def test_an_interrupt_does_not_wait_for_a_worker_that_cannot_answer(project):
    run = project.tests("def test_a(): note('in', os.getpid()); hang_holding_the_gil()").start(
        "--warden-grace=600"
    )
    [pid] = project.wait_for("in")
    wait_until(lambda: process_status(pid)[0] == "S")  # It now sleeps in the lock.
    run.process.terminate()
    run.wait().expect("no tests ran", "did not stop in time", code=2)


@pytest.mark.start_methods("fork", "spawn")
def test_an_interrupt_during_collection(project):
    run = project.tests("note('in'); hang()").start()
    project.wait_for("in")
    run.process.send_signal(signal.SIGINT)
    # pytest 8.0 counts the interrupt as an error of the module.
    counts = "no tests ran" if pytest.version_tuple >= (8, 1) else "1 error"
    run.wait().expect(counts, "Interrupt", code=2)


@pytest.mark.quick
@pytest.mark.start_methods("fork", "spawn")
def test_a_second_signal_kills_at_once(project):
    project.tests("""
        @pytest.fixture
        def slow():
            yield
            note("in"); hang()
        def test_a(slow): note("in"); hang()
    """)
    run = project.start("--warden-grace=600")
    for count in (1, 2):
        project.wait_for("in", count)
        run.process.send_signal(signal.SIGINT)
    assert run.wait().code == 2


@pytest.mark.start_methods("fork", "spawn")
def test_ctrl_z_pauses_workers_and_their_clocks(project):
    project.tests("""
        def test_waits():
            child = sleeper(start_new_session=True); note("pids", os.getpid())
            wait_for("resumed"); child.kill(); child.wait()
    """)
    run = project.start("--timeout=2")
    pids = [run.process.pid, *project.wait_for("pids", 2)]
    run.process.send_signal(signal.SIGTSTP)
    wait_until(lambda: all(process_status(pid)[0] == "T" for pid in pids))
    time.sleep(2.2)
    project.note("resumed")
    run.process.send_signal(signal.SIGCONT)
    run.wait().expect("1 passed")


@pytest.mark.quick
@pytest.mark.start_methods("fork", "spawn")
def test_sigusr1_shows_what_is_running(project):
    project.tests("def stuck_here(): note('in'); wait_for('seen')\ndef test_waits(): stuck_here()")
    run = project.start("-q")
    project.wait_for("in")
    run.process.send_signal(signal.SIGUSR1)
    run.read_until("in stuck_here")
    project.note("seen")
    run.wait().expect("1 passed", "worker 0 -> test_it.py::test_waits, for")


@pytest.mark.start_methods("fork", "spawn")
def test_output_piped_to_head(project):
    run = project.tests(
        BUSY.replace("def test_a(): pass", "def test_a(): wait_for('closed')")
    ).start()
    run.read_until("STARTED")
    run.process.stdout.close()
    project.note("closed")
    assert run.process.wait(60) in (1, 2)
    assert (project.survivors(), project.notes("down"), project.junit_file.exists()) == (
        [],
        [True],
        True,
    )


def ancestors(pid, up_to):
    while (pid := int(process_status(pid)[1])) != up_to:
        yield pid


@pytest.mark.parametrize(
    ("start", "level"), [*[("fork", n) for n in range(4)], ("auto", 1), ("spawn", 0), ("spawn", 1)]
)
def test_losing_a_keeper_or_the_template_does_not_lose_the_run(project, start, level):
    project.tests("""
        def test_waits():
            sleeper(); note("worker", os.getpid()); wait_for("killed"); time.sleep(0.3); os._exit(1)
        def test_crashes(): os._exit(1)
        @pytest.mark.parametrize("case", list({(word, 1) for word in "abcdef"}))
        def test_case(case): note("ran", case[0])
    """)
    run = project.start(f"--warden-start={start}", "-Wignore")
    chain = list(ancestors(project.wait_for("worker")[0], run.process.pid))
    assert children(run.process.pid)[0] == chain[-1]
    os.kill(chain[level], signal.SIGKILL)
    project.note("killed")
    run.wait().expect("2 failed, 6 passed")
    assert sorted(project.notes("ran")) == list("abcdef")


def test_losing_the_root_keeper_before_its_first_worker_does_not_lose_the_run(project):
    project.tests("def test_it(): pass").write(
        "launcher.py",
        """
        import os, pathlib, signal, sys, pytest
        def kill_first_child():
            if not pathlib.Path("killed").exists():
                pid = int(pathlib.Path(f"/proc/self/task/{os.getpid()}/children").read_text())
                os.kill(pid, signal.SIGKILL)
                os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT)
                pathlib.Path("killed").touch()
        os.register_at_fork(after_in_parent=kill_first_child)
        sys.exit(pytest.main())
        """,
    )
    project.python("launcher.py", *project.arguments("-n2")).expect("1 passed")
    assert (project.path / "killed").exists()
