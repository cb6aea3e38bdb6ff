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


def assert_junit_counts_its_cases(result, count):
    assert (int(result.junit.get("tests")), len(result.junit.findall("testcase"))) == (count, count)
    assert int(result.junit.get("errors")) == len(result.junit.findall("testcase/error"))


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
    assert_junit_counts_its_cases(merged, 3)


def test_junit_counts_a_shards_fault_and_the_merges(project):
    project.conftest("def pytest_sessionstart(): worker() or sleeper()")
    project.run("--warden-shard=1/2", "-n2", *LIMITS)
    assert_junit_counts_its_cases(merge(project).expect("1 passed, 2 errors"), 3)


def test_junit_has_no_case_for_a_test_that_was_cut_short(project):
    project.run("--warden-shard=1/2")
    whole = (project.path / FIRST).read_bytes()
    (project.path / FIRST).write_bytes(whole[: whole.index(b'"when": "call"')])
    assert_junit_counts_its_cases(merge(project).expect("1 error"), 1)


def assert_one_clear_error(result, reason):
    assert result.code == pytest.ExitCode.USAGE_ERROR
    assert result.out.count("cannot write the shard's results") == 1
    assert reason in result.out
    assert "Traceback" not in result.out


def test_a_disk_that_is_full_at_the_start_gives_one_error(project):
    (project.path / FIRST).symlink_to("/dev/full")
    assert_one_clear_error(project.run("--warden-shard=1/2"), "No space left")


@pytest.mark.parametrize("hook", ["pytest_runtest_logreport", "pytest_unconfigure"])
def test_a_disk_that_fills_up_later_gives_one_error_and_no_green_merge(project, hook):
    project.tests("def test_a(): print('x' * 300_000)\ndef test_b(): pass").conftest(f"""
        def {hook}():
            for link in pathlib.Path("/proc/self/fd").iterdir():
                if link.resolve().name == "{FIRST}":
                    os.dup2(os.open("/dev/full", os.O_WRONLY), int(link.name))
    """)
    assert_one_clear_error(project.run("--warden-shard=1/2", "-n2"), "No space left")
    project.run("--warden-shard=2/2")
    merged = merge(project)
    assert (merged.code, f"{FIRST} is cut short" in merged.out) == (1, True)
