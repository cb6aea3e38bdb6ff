"""What only a run under --warden can report."""

import pytest
from reports import JSON, attempt, attempts, read_report


def causes(report):
    return report["warden"]["idle_seconds_by_cause"]


@pytest.mark.start_methods("fork", "spawn")
@pytest.mark.parametrize("stuck", ["hang", "hang_holding_the_gil"])
def test_a_timeout_is_failed_incomplete_and_followed_by_a_respawn(project, stuck):
    project.tests(f"""
        @pytest.mark.timeout(2)
        def test_hangs():
            end = time.process_time() + 0.2
            while time.process_time() < end: pass
            {stuck}()
        def test_next(): pass
    """)
    project.run(JSON)
    report = read_report(project)
    assert attempts(report) == [("test_hangs", "failed", True), ("test_next", "passed", False)]
    hung = attempt(report, "hangs")
    assert hung["duration_seconds"] >= 2
    assert (hung["reason"], [phase["name"] for phase in hung["phases"]]) == (
        "timeout: 2s",
        ["setup"],
    )
    assert 0.2 <= hung["cpu_seconds"] < 1
    assert [(test["worker"], test["slot"]) for test in report["tests"]] == [("gw0", 0), ("gw1", 0)]
    assert causes(report)["respawn"] > 0


def test_waiting_is_told_from_computing_also_in_a_child(project):
    project.write(
        "burn.py", "import time\nwhile time.process_time() < 0.3: pass\nprint(flush=True); input()"
    )
    project.tests("""
        def test_allocates(): bytearray(b"x") * (200 << 20)
        def test_waits(): time.sleep(0.3)
        def test_has_a_busy_child():
            global child
            child = subprocess.Popen([sys.executable, "burn.py"], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
            child.stdout.readline()
        def test_ends_the_child(): child.communicate(b"\\n")
    """)
    project.run(JSON).expect("4 passed")
    allocates, waits, busy, ends = read_report(project)["tests"]
    assert waits["cpu_seconds"] < 0.1
    assert ends["cpu_seconds"] < 0.2 < busy["cpu_seconds"]
    assert waits["peak_memory_bytes"] < 200 << 20 < allocates["peak_memory_bytes"]


def test_a_faked_clock_does_not_reach_the_report(project):
    project.conftest("""
        @pytest.hookimpl(tryfirst=True)
        def pytest_runtest_makereport(call): call.start = call.stop = 1e6 * len(call.when)
    """).tests("def test_a(): time.sleep(0.1)")
    project.run(JSON)
    assert 0.1 <= read_report(project)["session"]["duration_seconds"] < 60


def test_a_lock_is_named_as_the_cause_and_in_the_advice(project):
    project.tests("""
        @pytest.mark.warden_lock("db")
        @pytest.mark.parametrize("n", range(6))
        def test_locked(n): time.sleep(0.4)
        def test_free(): pass
    """)
    project.run(JSON, "-n2").expect(
        "7 passed", "Likely cause: group or lock", "Advice: groups, locks"
    )
    report = read_report(project)
    assert causes(report)["group_or_lock"] > 1
    assert causes(report)["drain"] > 0.3
    assert 2.4 <= report["warden"]["lower_bound_seconds"] <= report["warden"]["wall_seconds"]


def test_a_fixture_set_up_on_two_workers_is_counted_as_repeated(project):
    project.tests("""
        @pytest.fixture(scope="session")
        def db(): time.sleep(0.2)
        @pytest.mark.parametrize("n", range(2))
        def test_meets(db, n): note("in"); wait_for("in", 2)
    """)
    project.run(JSON, "-n2")
    [fixture] = read_report(project)["warden"]["fixtures"]
    assert (fixture["name"], fixture["set_ups"], fixture["workers"]) == ("db", 2, 2)
    assert 0.2 <= fixture["repeated_seconds"] <= fixture["seconds"] - 0.2


def test_there_is_no_advice_when_there_is_nothing_to_gain(project):
    project.tests("def test_a(): pass")
    project.run(JSON)
    assert [a for a in read_report(project)["warden"]["advice"] if a["kind"] != "start_up"] == []
