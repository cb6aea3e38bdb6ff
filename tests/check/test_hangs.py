"""A plain run that hangs, crashes or leaks. The harness checks each run for survivors."""

import signal

import pytest
from harness import wait_until


def hanging_in_the_plain_run(how):
    return f"""
        @pytest.fixture
        def resource():
            yield
            note("torn_down", "PYTEST_WARDEN_WORKER" in os.environ)
        def test_it(resource):
            if "PYTEST_WARDEN_WORKER" not in os.environ:
                sleeper(start_new_session=True)
                note("hanging")
                {how}
        def test_later(): pass
    """


@pytest.mark.parametrize(
    ("how", "outcome"), [("hang_holding_the_gil()", "hung"), ("os._exit(0)", "crashed pytest")]
)
def test_the_test_that_ends_the_plain_run_is_named(project, check, how, outcome):
    project.tests(hanging_in_the_plain_run(how))
    result = check(own=["--hang-limit=6"])
    assert result.code == 1
    assert f"crashes plain pytest\n  test_it.py::test_it\n    plain:  {outcome}\n" in result.out
    assert "The plain run stopped early, so 1 test could not be compared." in result.out


def test_a_process_that_the_plain_run_leaves_is_ended(project, check):
    project.tests(hanging_in_the_plain_run("pass"))
    assert check().code == 0


def test_an_interrupt_tears_fixtures_down_and_starts_no_other_run(project, start_check):
    project.tests(hanging_in_the_plain_run("hang()"))
    run = start_check()
    project.wait_for("hanging")
    run.process.send_signal(signal.SIGINT)
    result = run.wait()
    assert (result.code, result.out.count("check: running")) == (2, 2)
    assert project.notes("torn_down") == [True, False]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_signals_end_a_hang_in_c(project, start_check, number):
    project.tests(hanging_in_the_plain_run("hang_holding_the_gil()"))
    run = start_check()
    project.wait_for("hanging")
    wait_until(lambda: run.process.send_signal(number) or run.process.poll() is not None)
    assert run.wait(survivors=number == signal.SIGKILL).code not in (0, 1)
    wait_until(lambda: not project.survivors())


def test_a_hang_in_both_runs_is_not_taken_for_agreement(project, check):
    project.tests("def test_it(): hang()")
    result = check(own=["--hang-limit=4"])
    assert result.code == 1
    assert "test_it.py::test_it\n    plain:  hung\n    warden: hung\n" in result.out
