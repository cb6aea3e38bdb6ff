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
    result = project.run(JSON)
    report = read_report(project)
    assert f"\nTimeouts:{1:34}\n" in result.out
    assert [test.get("ended_by") for test in report["tests"]] == ["timeout", None]
    assert attempts(report) == [("test_hangs", "failed", True), ("test_next", "passed", False)]
    hung = attempt(report, "hangs")
    assert hung["duration_seconds"] >= 2
    assert (hung["reason"], [phase["name"] for phase in hung["phases"]]) == (
        "timeout: 2s",
        ["setup"],
    )
    assert 0.2 <= hung["cpu_seconds"] < 1
    assert [(test["worker"], test["slot"]) for test in report["tests"]] == [("gw0", 0), ("gw1", 0)]
    first_gap = report["warden"]["idle_spans"][0]
    assert first_gap["cause"] == "respawn"
    assert first_gap["started_at_seconds"] == hung["finished_at_seconds"]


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


@pytest.mark.parametrize(
    ("mark", "dist"),
    [
        ("warden_group('db')", "loadgroup"),
        ("warden_lock('db')", "test"),
        ("warden_serial", "test"),
        ("filterwarnings('default')", "loadfile"),
    ],
)
def test_workers_are_blocked_until_the_last_constrained_test_starts(project, mark, dist):
    project.write("test_free.py", "def test_free(): pass").tests(f"""
        @pytest.mark.{mark}
        @pytest.mark.parametrize("n", range(5))
        def test_slow(n): time.sleep(0.3)
    """)
    project.run(JSON, "-n3", f"--warden-dist={dist}").expect("6 passed", "bound for 3 workers")
    report = read_report(project)
    assert report["target"]["configured"] == report["warden"]["slots"] == 3
    slow = [test for test in report["tests"] if "slow" in test["nodeid"]]
    first, last = slow[0]["started_at_seconds"], slow[-1]["started_at_seconds"]
    # No worker starts in the last slot, so its causes do not depend on the machine's speed.
    spans = [span for span in report["warden"]["idle_spans"] if span["slot"] == 2]
    ends = {span["cause"]: span["finished_at_seconds"] for span in spans}
    assert slow[-2]["finished_at_seconds"] <= ends["group_or_lock"] <= last
    assert causes(report)["group_or_lock"] >= slow[-2]["finished_at_seconds"] - first - 1e-5
    assert spans[-1]["cause"] == "drain"


def test_a_merge_of_shards_tells_timeouts_and_crashes_from_failures(project):
    project.tests("""
        @pytest.mark.timeout(0.5)
        def test_hangs(): hang()
        def test_crashes(): os._exit(1)
        def test_fails(): assert False
    """)
    project.run("--warden-shard=1/1", "--warden-shard-results=shard.jsonl")
    project.python("-m", "pytest_warden", "merge", "shard.jsonl", JSON)
    assert [test.get("ended_by") for test in read_report(project)["tests"]] == [
        "timeout",
        "crash",
        None,
    ]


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
