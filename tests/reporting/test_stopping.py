import pytest

FIXTURE = """
    @pytest.fixture(scope="session", autouse=True)
    def resource():
        note("up")
        yield
        note("down")
"""


@pytest.mark.parametrize("fault", ["assert False", "os._exit(1)", "hang()"])
def test_exitfirst_lets_running_tests_finish_and_starts_no_more(project, fault):
    project.conftest(
        FIXTURE
        + """
    def pytest_runtest_logreport(report):
        if report.failed and not worker():
            note("reported")
    """
    ).tests(f"""
        @pytest.mark.timeout(2)
        def test_fails():
            wait_for("running")
            {fault}
        def test_running():
            note("running")
            wait_for("reported")
            time.sleep(0.2)
        def test_unrun_a(): note("unrun")
        def test_unrun_b(): note("unrun")
    """)
    project.run("-n2", "-x").expect("1 failed, 1 passed", "stopping after 1 failures")
    assert project.notes("unrun") == []
    assert len(project.notes("down")) == (1 if "_exit" in fault else 2)


@pytest.mark.quick
def test_maxfail_counts_across_workers(project):
    project.tests("""
        @pytest.mark.parametrize("n", range(200))
        def test_fails(n): assert False
    """)
    assert project.run("-n2", "--maxfail=5", "--tb=no").counts in ("5 failed", "6 failed")
    project.run("--maxfail=5", "--tb=no").expect("5 failed")


@pytest.mark.parametrize(
    ("stop", "text"),
    [
        ("pytest.exit('enough', returncode=7)", "enough"),
        ("pytest.exit('enough')", "enough"),
        ("request.session.shouldstop = 'enough'", "Interrupted: enough"),
        ("request.session.shouldfail = 'enough'", "enough"),
        ("raise KeyboardInterrupt", "KeyboardInterrupt"),
    ],
)
def test_a_test_can_stop_the_run(project, stop, text):
    project.conftest(FIXTURE).tests(f"""
        def test_a(): pass
        def test_stops(request): {stop}
        def test_unrun(): assert False
    """)
    plain, result = project.plain(), project.run()
    assert (result.counts, result.code) == (plain.counts, plain.code)
    assert text in result.out
    assert len(project.notes("down")) == 2


def test_a_hook_in_a_worker_can_set_the_exit_status(project):
    project.conftest("""
        ran = []
        def pytest_runtest_call(item): ran.append(item)
        def pytest_sessionfinish(session):
            if ran: session.exitstatus = 9
    """).tests("def test_a(): pass")
    project.same_as_plain().expect("1 passed", code=9)


@pytest.mark.start_methods("fork", "spawn")
@pytest.mark.parametrize(
    "hook", ["configure", "runtest_logstart", "sessionfinish", "collection_finish"]
)
def test_a_hook_that_raises_in_a_worker(project, hook):
    project.conftest(f"""
        def pytest_{hook}():
            if worker(): raise KeyError("from the hook")
    """).tests("def test_a(): pass\ndef test_b(): pass")
    result = project.run("-n2")
    assert result.code == 3
    assert "KeyError: 'from the hook'" in result.out
    assert f"in pytest_{hook}" in result.out


@pytest.mark.start_methods("fork", "spawn")
def test_a_hook_that_raises_in_the_controller_still_lets_workers_tear_down(project):
    project.conftest(
        FIXTURE
        + """
    def pytest_runtest_logreport():
        if not worker(): raise KeyError("from the hook")
    """
    ).tests("def test_a(): hang()")
    assert project.run().code == 3
    assert project.notes("down") == [True]
