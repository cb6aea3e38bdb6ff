"""Errors outside the tests fail the shard and the merge alike."""

import pytest

FIRST = "warden-shard-1-of-2.jsonl"
LIMITS = ("--timeout=1", "--warden-grace=1", "--warden-leaks=fail", "-Wignore")


@pytest.fixture
def project(project):
    return project.tests("def test_a(): pass\ndef test_b(): pass")


def merge(project):
    junit = f"--junitxml={project.junit_file}"
    return project.python("-m", "pytest_warden", "merge", ".", junit)


@pytest.mark.parametrize(
    "hook",
    [
        "def pytest_sessionfinish(session):\n    if fails(): session.exitstatus = 1",
        "def pytest_sessionfinish(): fails() and 1 / 0",
        "def pytest_sessionfinish(): fails() and hang()",
        "def pytest_terminal_summary(): fails() and 1 / 0",
        "def pytest_terminal_summary(): fails() and hang()",
        "def pytest_unconfigure(): fails() and 1 / 0",
        "def pytest_unconfigure(): fails() and hang()",
        "import atexit; atexit.register(lambda: fails() and hang())",
        "def pytest_sessionstart(): fails() and sleeper()",
    ],
)
def test_a_shard_that_its_controller_failed_is_not_green(project, hook):
    project.conftest(f"def fails(): return 'FAILS' in os.environ and not worker()\n{hook}")
    project.run("--warden-shard=2/2").expect("1 passed, 1 deselected")
    project.env["FAILS"] = "1"
    assert project.run("--warden-shard=1/2", "-n2", *LIMITS).code == 1
    merged = merge(project)
    assert (merged.counts, merged.code) == ("2 passed, 1 error", 1)
