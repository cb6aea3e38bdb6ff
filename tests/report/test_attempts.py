"""What the report says of each attempt, under each way of running."""

import json
import signal

import pytest
from harness import wait_until
from reports import JSON, attempt, attempts, read_report

TARGETS = {
    "serial": (1, "pytest serial execution"),
    "xdist": (2, "pytest-xdist"),
    "warden": (2, "pytest-warden"),
}
# Without a worker's own clock, a test's start is known only from when the controller hears of it.
# So a test waits for a note of its name before it lets time pass.
NOTE_EACH_START = """
    @pytest.hookimpl(trylast=True)
    def pytest_runtest_logstart(nodeid): worker() or note(nodeid.partition("::")[2])
"""


@pytest.fixture(params=TARGETS)
def runner(request, project):
    """Both parallel ones ask for four workers and get two."""
    parallel = ["-n4", "--maxprocesses=2"]
    project.plugins += ["xdist"]
    project.warden_args = {"serial": [], "xdist": parallel, "warden": ["--warden", *parallel]}[
        request.param
    ]
    return request.param


@pytest.mark.quick
def test_outcomes_target_and_ignored_tests(project, runner):
    project.tests("""
        @pytest.fixture
        def bad_setup(): raise OSError
        @pytest.fixture
        def bad_teardown():
            yield
            raise OSError
        def test_a(): pass
        @pytest.mark.poolwatch_ignore
        def test_ignored(): time.sleep(0.3)
        def test_b(): assert False
        def test_c(bad_setup): pass
        def test_d(bad_teardown): pass
        @pytest.mark.xfail
        def test_e(): assert False
        @pytest.mark.xfail
        def test_f(): pass
        @pytest.mark.skip
        @pytest.mark.poolwatch_blocking
        def test_g(): pass
    """)
    result = project.run(JSON, "-q", "--strict-markers", "--poolwatch-underfill-threshold=0.29")
    report = read_report(project)
    outcomes = ["passed", "failed", "failed", "failed", "skipped", "passed", "skipped"]
    assert attempts(report) == [
        (f"test_{n}", o, False) for n, o in zip("abcdefg", outcomes, strict=True)
    ]
    assert [phase["name"] for phase in attempt(report, "_c")["phases"]] == ["setup", "teardown"]
    assert (report["target"]["configured"], report["target"]["source"]) == TARGETS[runner]
    assert (report["exit_status"], report["session"]["collected_tests"]) == (1, 7)
    assert ("warden" in report) == (runner == "warden")
    if runner == "serial":
        assert report["underfill_windows"] == []
    assert f"\nConfigured concurrency:{TARGETS[runner][0]:20}\n" in result.out


@pytest.mark.parametrize("phase", ["setup", "call"])
def test_a_crash_has_its_true_length(project, runner, phase):
    project.conftest(NOTE_EACH_START).tests(f"""
        def crash(phase):
            if phase == {phase!r}: wait_for("test_crashes"); time.sleep(0.3); os._exit(7)
        @pytest.fixture
        def resource(): crash("setup")
        def test_a(): pass
        def test_crashes(resource): crash("call")
    """)
    project.start(JSON).wait(survivors=True)
    wait_until(lambda: not project.survivors())
    report = read_report(project)
    assert attempts(report) == [("test_a", "passed", False), ("test_crashes", "failed", True)]
    assert attempt(report, "crashes")["duration_seconds"] >= 0.3
    assert attempt(report, "crashes")["ended_by"] == "crash"
    assert report["exit_status"] != 0


def test_an_interrupted_attempt_is_incomplete(project, runner):
    project.conftest(NOTE_EACH_START)
    project.tests("def test_waits(): wait_for('test_waits'); time.sleep(0.3); note('in'); hang()")
    run = project.start(JSON)
    project.wait_for("in")
    run.process.send_signal(signal.SIGINT)
    run.wait(survivors=runner == "xdist")
    report = read_report(project)
    assert (attempts(report), report["exit_status"]) == ([("test_waits", "unknown", True)], 2)
    assert attempt(report, "waits")["duration_seconds"] >= 0.3


def test_without_attempts_the_files_are_still_written(project, runner):
    project.tests("def test_a(): pass\ndef test_b(): pass")
    assert project.run(JSON, "--poolwatch-html=out/run.html", "--collect-only").code == 0
    report = read_report(project)
    assert (report["tests"], report["timeline"], report["summary"]["phase_duration_seconds"]) == (
        [],
        [],
        {},
    )
    assert report["summary"]["peak_queued_tests"] == report["session"]["collected_tests"] == 2
    assert (project.path / "out/run.html").exists()


def test_the_trace_has_a_slice_for_each_attempt(project, runner):
    project.tests("def test_a(): time.sleep(0.1)\ndef test_b(): assert False")
    result = project.run("--warden-trace=trace.json")
    events = json.loads((project.path / "trace.json").read_bytes())["traceEvents"]
    slices = {e["name"]: e for e in events if e["ph"] == "X" and e["cat"] != "idle"}
    assert {name: e["cat"] for name, e in slices.items()} == {
        "test_it.py::test_a": "passed",
        "test_it.py::test_b": "failed",
    }
    assert slices["test_it.py::test_a"]["dur"] >= 100_000
    assert {e["tid"] for e in slices.values()} <= {
        e["tid"] for e in events if e["name"] == "thread_name"
    }
    assert "PoolWatch" not in result.out
