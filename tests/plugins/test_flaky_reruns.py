"""Reruns together with the history and --maxfail."""

import pytest

pytestmark = pytest.mark.quick

HANGS_ONCE = """
    @pytest.mark.timeout(1)
    def test_hangs_once():
        if not noted("hung"):
            note("hung")
            hang()
"""


@pytest.fixture
def project(project):
    project.plugins.append("rerunfailures")
    return project


@pytest.mark.parametrize("workers", ["-n1", "-n2"])
def test_a_timeout_that_is_rerun_does_not_count_for_maxfail(project, workers):
    project.tests(HANGS_ONCE + "    def test_after(): pass")
    result = project.run(workers, "--reruns=1", "-x").expect("2 passed, 1 rerun")
    assert result.junit.get("tests") == "2"


@pytest.mark.parametrize("trouble", ["assert False", "os._exit(1)"])
def test_a_pass_on_a_rerun_makes_a_test_flaky(project, trouble):
    project.tests(f"""
        def test_a():
            if not noted("tried"):
                note("tried")
                {trouble}
    """)
    project.run("--reruns=1").expect("1 passed, 1 rerun")
    project.forget_notes()
    project.run("--warden-quarantine-flaky").expect("1 xfailed", "(FP, latest last)")


def test_the_history_has_the_results_from_after_a_timeout(project):
    project.tests(HANGS_ONCE + "    def test_regressed(): assert not os.environ.get('BAD')")
    project.note("hung").run().expect("2 passed")
    project.env["BAD"] = "1"
    project.run().expect("1 failed, 1 passed")
    codes = []
    for _ in range(3):
        project.forget_notes()
        codes.append(project.run("--reruns=1", "--warden-quarantine-flaky").code)
    # Three failures in a row end the quarantine.
    assert codes == [0, 0, 1]
