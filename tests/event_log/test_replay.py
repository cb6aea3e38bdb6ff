"""`--warden-events` and `pytest-warden report`."""

import re
from pathlib import Path

import pytest

STORED = Path(__file__).with_name("version-1.jsonl")
SUITE = """
    import warnings
    def test_passes(record_property):
        record_property("colour", "red")
        warnings.warn("old call")
    def test_fails():
        print("said before failing")
        assert 1 == 2
    @pytest.mark.skip
    def test_skipped(): pass
    @pytest.mark.timeout(1)
    def test_hangs():
        print("said before hanging")
        hang()
    def test_crashes(): os._exit(7)
"""
COUNTS = "3 failed, 1 passed, 1 skipped, 1 warning"
TEXTS = ("assert 1 == 2", "said before failing", "said before hanging", "exit code 7", "old call")


def report(project, file="events.jsonl"):
    project.junit_file.unlink(missing_ok=True)
    return project.python(
        "-m", "pytest_warden", "report", file, "--", f"--junitxml={project.junit_file}"
    )


def failures(result):
    return re.search(r"= FAILURES =.*?= warnings summary", result.out, re.DOTALL)[0]


@pytest.mark.quick
@pytest.mark.parametrize("workers", ["-n1", "-n2"])
def test_a_replay_shows_what_the_run_did(project, workers):
    live = (
        project.tests(SUITE)
        .run(workers, "--warden-events=events.jsonl", "-ojunit_family=legacy")
        .expect(COUNTS, *TEXTS)
    )
    cases = live.cases
    replayed = report(project).expect(COUNTS)
    assert (replayed.cases, failures(replayed)) == (cases, failures(live))
    assert replayed.junit.find(".//property").get("value") == "red"


def test_a_file_of_format_version_1_opens(project):
    """The file is from a run of SUITE with two workers. Never write it again."""
    report(project, STORED).expect(COUNTS, *TEXTS, "Timeout: the test exceeded 1s")


def test_a_log_that_was_cut_short_is_never_green(project):
    project.tests("def test_a(): pass").run("--warden-events=events.jsonl").expect("1 passed")
    file = project.path / "events.jsonl"
    whole = file.read_bytes()
    for end in (b"ControllerExited", b"TestFinished", b"Collected"):
        file.write_bytes(whole[: whole.index(end)])
        result = report(project)
        assert result.code == 1
        assert "the event log ends before its run did" in result.out
        assert result.junit.get("errors") == "1"


@pytest.mark.parametrize(
    "hook",
    [
        "def pytest_sessionfinish(session):\n    if not worker(): session.exitstatus = 1",
        "def pytest_terminal_summary(): worker() or 1 / 0",
        "def pytest_unconfigure(): worker() or hang()",
        "def pytest_sessionstart(): worker() or sleeper()",
    ],
)
def test_a_run_that_the_controller_failed_is_not_green(project, hook):
    project.conftest(hook).tests("def test_a(): pass")
    limits = ("--timeout=1", "--warden-grace=1", "--warden-leaks=fail", "-Wignore")
    assert project.run("-n2", "--warden-events=events.jsonl", *limits).code == 1
    report(project).expect("1 passed, 1 error", "the run ended with exit code 1")


def test_a_run_that_cannot_start_leaves_no_earlier_log(project):
    project.tests("def test_a(): pass").run("--warden-events=events.jsonl").expect("1 passed")
    assert project.conftest("import missing").run("--warden-events=events.jsonl").code == 4
    assert report(project).code == 4


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ("def test_a(): pass", "it is not an event log"),
        ('{"format": "pytest-warden events", "version": 99}', "version 99, is newer"),
        ('{"format": "pytest-warden events", "version": 1}\n{]\n', "line 2 is damaged"),
    ],
)
def test_an_unreadable_file_is_a_usage_error(project, text, error):
    result = report(project.write("events.jsonl", text))
    assert (result.code, error in result.out, "Traceback" in result.out) == (4, True, False)
