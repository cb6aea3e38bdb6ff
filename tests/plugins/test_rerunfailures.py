import pytest


@pytest.fixture
def rerunning(project, with_and_without_xdist):
    project.plugins.append("rerunfailures")
    return project


@pytest.mark.start_methods("fork", "spawn")
def test_reruns_are_reported_as_in_a_plain_run(rerunning):
    rerunning.tests("""
        @pytest.fixture(scope="module")
        def module(): note("up", worker())
        @pytest.mark.parametrize("n", range(60))
        def test_flaky(n, module):
            note(str(n))
            assert n % 3 == 0 or (n % 3 == 1 and len(noted(str(n))) > 1)
    """)
    rerunning.same_as_plain("--reruns=2", "--tb=no").expect(
        "20 failed, 40 passed, 60 rerun", "[60/60]"
    )
    assert len(rerunning.notes("up")) == len(set(rerunning.notes("up")))


@pytest.mark.parametrize("fault", ["os._exit(1)", "hang()", "hang_holding_the_gil()"])
@pytest.mark.start_methods("fork", "spawn")
def test_a_timeout_or_a_crash_is_rerun_too(rerunning, fault):
    rerunning.tests(f"""
        @pytest.mark.flaky(reruns=2)
        def test_mends():
            note("mends")
            assert len(noted("mends")) > 1
            if len(noted("mends")) == 2: {fault}
        @pytest.mark.flaky(reruns=1)
        def test_never(): note("never"); {fault}
        @pytest.mark.flaky(reruns=1, only_rerun="KeyError")
        def test_filtered(): {fault}
    """)
    rerunning.run("-n2", "--timeout=0.5").expect("2 failed, 1 passed, 3 rerun")
    assert (len(rerunning.notes("mends")), len(rerunning.notes("never"))) == (3, 2)


@pytest.mark.start_methods("fork", "spawn")
def test_each_attempt_has_its_own_deadline(project):
    project.plugins.append("rerunfailures")
    project.tests("def test_slow(): note('n'); time.sleep(1.1); assert len(noted('n')) == 3")
    project.run("--timeout=3", "--reruns=2", "--reruns-delay=2").expect("1 passed, 2 rerun")


@pytest.mark.quick
@pytest.mark.start_methods("fork", "spawn")
def test_a_failure_before_a_hang_in_teardown_is_kept(project):
    project.plugins.append("rerunfailures")
    project.tests("""
        @pytest.fixture
        def stuck():
            yield
            hang_holding_the_gil()
        def test_both(stuck): assert "kept" == ""
    """)
    project.run("--timeout=0.5", "--reruns=0").expect(
        "1 failed, 1 error", "'kept'", "during teardown"
    )


@pytest.mark.start_methods("fork", "spawn")
def test_limits_that_span_the_run(project):
    project.plugins.append("rerunfailures")
    project.tests("@pytest.mark.parametrize('n', range(6))\ndef test_a(n): assert False")
    project.run("-n2", "--reruns=2", "--max-suite-reruns=3").expect("6 failed, 3 rerun")
    project.tests("def test_a(): note('n'); assert len(noted('n')) > 1")
    project.same_as_plain("--reruns=1", "--fail-on-flaky").expect("1 passed, 1 rerun", code=7)
