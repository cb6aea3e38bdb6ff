"""An error outside the tests shows in the exit code, the last line and JUnit alike."""

import pytest

RUN_ONCE = """
    @pytest.fixture(scope="session", autouse=True)
    def shared(warden_run_once):
        def set_up():
            yield 1
            raise ValueError("in teardown")
        warden_run_once("key", set_up)
"""
SESSION_FINISH = """
    def pytest_sessionfinish():
        if worker(): hang()
"""


def expect_one_fault(result, text):
    result.expect("1 passed, 1 error", "ERROR at teardown of the run", text)
    assert result.cases == [("outside_tests", "error"), ("test_a", "passed")]
    assert (result.junit.get("tests"), result.junit.get("errors")) == ("2", "1")


@pytest.mark.parametrize("workers", ["1", "auto"])
@pytest.mark.parametrize(
    ("conftest", "text"),
    [
        pytest.param(RUN_ONCE, "ValueError: in teardown", marks=pytest.mark.quick),
        (SESSION_FINISH, "during session finish"),
    ],
    ids=["run_once", "session finish"],
)
def test_a_fault_after_the_last_test(project, workers, conftest, text):
    project.env["PYTEST_XDIST_AUTO_NUM_WORKERS"] = "1"
    project.conftest(conftest).tests("def test_a(): pass")
    expect_one_fault(project.run("-n", workers, "--timeout=3", "--warden-grace=1"), text)


def test_a_leak_that_fails_the_run(project):
    project.tests("def test_a(): sleeper()")
    expect_one_fault(project.run("--warden-leaks=fail"), "tests left processes running")


def test_a_fault_is_not_remembered_as_a_failed_test(project):
    project.conftest(RUN_ONCE).tests("def test_a(): pass")
    project.run().expect("1 passed, 1 error")
    project.conftest("")
    project.run("--lf").expect("1 passed", "no previously failed tests")
