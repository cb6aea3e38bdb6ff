"""The guarantees that hold on every platform. CI also runs these under Wine."""

import subprocess

import pytest
from harness import is_alive, wait_until

pytestmark = [pytest.mark.quick, pytest.mark.interpreter]

FAMILY = """
    def family():
        code = "import helpers; helpers.sleeper(start_new_session=True); helpers.hang()"
        note("pids", subprocess.Popen([sys.executable, "-c", code]).pid)
        wait_for("pids", 2)
"""


def test_a_parallel_run(project):
    project.tests("""
        @pytest.mark.parametrize("n", range(2))
        def test_meets(n, warden_run_once):
            note("values", warden_run_once("key", os.getpid))
            wait_for("values", 2)
        def test_fails(): print("said" + " out"); assert False
    """)
    project.run("-n2").expect("1 failed, 2 passed", "with 2 worker(s)", "said out")
    assert len(set(project.notes("values"))) == 1


@pytest.mark.parametrize(("stuck", "torn_down"), [("hang", [True]), ("hang_holding_the_gil", [])])
def test_a_timeout_ends_child_and_grandchild(project, stuck, torn_down):
    project.tests(
        FAMILY
        + f"""
    @pytest.fixture
    def resource():
        family()
        yield
        note("down")
    @pytest.mark.timeout(1, func_only=True)
    def test_hangs(resource): print("said" + " out"); {stuck}()
    def test_next(): pass
    """
    )
    result = project.run("-Wignore").expect(
        "1 failed, 1 passed", "Timeout", f"in {stuck}", "said out"
    )
    assert all(f"  {pid}: " in result.out for pid in project.notes("pids"))
    assert project.notes("down") == torn_down


def test_a_crash(project):
    project.tests("""
        import faulthandler
        def test_exits(): os._exit(3)
        def test_faults(): faulthandler._read_null() if hasattr(faulthandler, "_read_null") else os.abort()
        def test_next(): pass
    """)
    project.run().expect("2 failed, 1 passed", "exit code 3", "in test_faults")


def test_a_leak_is_listed_and_ended(project):
    project.tests("def test_a(): pass\ndef test_leaks(): sleeper()\ndef test_b(): pass")
    result = project.run("-q", "-Wignore").expect("3 passed")
    assert f"test_it.py::test_leaks\n  {project.notes('pids')[0]}: " in result.out


def test_a_process_of_run_once_survives_its_worker(project):
    project.tests("""
        def test_starts(warden_run_once):
            warden_run_once("server", lambda: sleeper().pid); sleeper(); os._exit(1)
        def test_waits(): note("in"); wait_for("seen")
    """)
    run = project.start("-Wignore")
    project.wait_for("in")
    assert list(map(is_alive, project.notes("pids"))) == [True, False]
    project.note("seen")
    run.wait().expect("1 failed, 1 passed")


def test_nothing_survives_a_killed_controller(project):
    project.tests(FAMILY + "    def test_hangs(): family(); note('pids', os.getpid()); hang()")
    run = project.start(stdout=subprocess.DEVNULL)
    pids = project.wait_for("pids", 3)
    run.process.kill()
    run.wait(survivors=True)
    wait_until(lambda: not any(map(is_alive, pids)))


def test_ctrl_c_tears_down_and_reports(project):
    # Raised from within, because a test has no console of its own to press the keys in.
    project.conftest("""
        def pytest_runtest_logreport(report):
            if not worker() and report.when == "setup" and report.nodeid.endswith("waits"):
                wait_for("in"); signal.raise_signal(signal.SIGINT)
    """).tests("""
        @pytest.fixture
        def resource():
            yield
            note("down")
        def test_a(): pass
        def test_waits(resource): note("in"); hang()
    """)
    project.run("-n2", "--warden-dist=loadfile").expect(
        "1 passed", "test_waits was interrupted", code=2
    )
    assert project.notes("down") == [True]


def test_coverage_outlives_a_crash(project):
    project.plugins.append("pytest_cov")
    project.write("app.py", "def used():\n    return 1\ndef unused():\n    return 2")
    project.tests("import app\ndef test_a(): app.used()\ndef test_crashes(): os._exit(1)")
    project.run("--cov=app").expect("1 failed, 1 passed", "75%")
