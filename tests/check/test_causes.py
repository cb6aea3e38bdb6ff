"""The cause that check names for a difference."""

import re

import pytest


def cause_of(result, test):
    assert result.code == 1
    blocks = [block for block in result.out.split("\n\n") if f"\n  test_it.py::{test}\n" in block]
    assert len(blocks) == 1
    assert "\n  Hint: " in blocks[0]
    return re.split("[:\n]", blocks[0])[0]


def test_flaky(project, check):
    project.tests("""
        def test_it():
            note("runs")
            assert len(noted("runs")) % 2
    """)
    assert cause_of(check(), "test_it") == "Flaky in plain pytest too"


def test_a_timeout_and_a_crash_need_no_more_runs(project, check):
    project.tests("""
        def test_slow():
            if "PYTEST_WARDEN_WORKER" in os.environ: hang()
        def test_crash():
            if "PYTEST_WARDEN_WORKER" in os.environ: os._exit(1)
    """)
    result = check("--timeout=1")
    assert cause_of(result, "test_slow") == "Exceeds its deadline under warden"
    assert cause_of(result, "test_crash") == "Crashes its worker"
    assert result.out.count("check: running") == 2


@pytest.mark.quick
def test_needs_another_test(project, check):
    project.tests("""
        made = []
        @pytest.mark.warden_group("a")
        def test_makes():
            made.append(1)
            if worker() and os.environ.get("PYTEST_XDIST_WORKER_COUNT") == "2": wait_for("used")
        @pytest.mark.warden_group("b")
        def test_uses():
            note("used")
            assert made
    """)
    result = check("-n2", "--warden-dist=loadgroup")
    assert cause_of(result, "test_uses") == "Depends on another test"


def test_misses_the_test_that_cleans_up(project, check):
    project.tests("""
        dirt = []
        @pytest.mark.warden_group("a")
        def test_soils():
            dirt.append(1)
            if os.environ.get("PYTEST_XDIST_WORKER_COUNT") == "2": wait_for("cleaned")
        @pytest.mark.warden_group("b")
        def test_cleans():
            dirt.clear()
            note("cleaned")
            if os.environ.get("PYTEST_XDIST_WORKER_COUNT") == "2": wait_for("done")
        @pytest.mark.warden_group("a")
        def test_it():
            note("done")
            assert not dirt
    """)
    result = check("-n2", "--warden-dist=loadgroup")
    assert cause_of(result, "test_it") == "Depends on the order"
    assert "fails after this test:\n      test_it.py::test_soils\n" in result.out
    assert "global: test_it.dirt" in result.out


def test_collides(project, check):
    project.tests("""
        @pytest.mark.warden_group("a")
        def test_holds():
            os.mkdir("held")
            note("held")
            if os.environ.get("PYTEST_XDIST_WORKER_COUNT") == "2": wait_for("looked")
            os.rmdir("held")
        @pytest.mark.warden_group("b")
        def test_it():
            if os.environ.get("PYTEST_XDIST_WORKER_COUNT") == "2": wait_for("held")
            is_free = not os.path.exists("held")
            note("looked")
            assert is_free
    """)
    result = check("-n2", "--warden-dist=loadgroup")
    assert cause_of(result, "test_it") == "Collides with a parallel test"


@pytest.mark.parametrize(("workers", "runs"), [("-n1", 3), ("-n2", 4)])
def test_differs_even_with_one_worker(project, check, workers, runs):
    project.tests("def test_it(): assert 'PYTEST_WARDEN_WORKER' not in os.environ")
    result = check(workers)
    assert cause_of(result, "test_it") == "Differs even with one worker"
    assert result.out.count("check: running") == runs


def test_is_collected_differently_by_several_workers(project, check):
    project.tests("""
        def test_same(): pass
        if os.environ.get("PYTEST_XDIST_WORKER_COUNT") != "2":
            def test_it(): pass
    """)
    assert cause_of(check("-n2"), "test_it").startswith("Differs only with several workers")


def test_many_differences_take_few_runs(project, check):
    project.tests("""
        @pytest.mark.parametrize("number", range(30))
        def test_it(number): assert os.environ.get("PYTEST_XDIST_WORKER_COUNT") != "2"
    """)
    result = check("-n2")
    assert "30 outcomes of 30 tests" in result.out
    assert result.out.count("check: running") <= 9
