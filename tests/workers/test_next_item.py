"""Each worker has its own sequence of tests, and teardown follows that."""

import pytest

MODULE = """
    @pytest.mark.parametrize("n", range(5))
    def test_it(n): time.sleep(0.05)
"""


@pytest.mark.parametrize("hook", ["pytest_runtest_teardown", "pytest_runtest_protocol"])
@pytest.mark.parametrize("workers", [1, 3])
def test_nextitem_is_the_test_that_the_worker_runs_next(project, hook, workers):
    project.conftest(f"""
        def {hook}(item, nextitem): note(worker(), [item.nodeid, nextitem and nextitem.nodeid])
    """)
    project.write("test_a.py", MODULE).write("test_b.py", MODULE)
    project.run(f"-n{workers}").expect("10 passed")
    for name in ["only"] if workers == 1 else ["gw0", "gw1", "gw2"]:
        ran, announced = zip(*project.notes(name), strict=True)
        assert announced == (*ran[1:], None)


@pytest.mark.quick
def test_a_test_claimed_in_advance_survives_a_kill(project):
    project.conftest("def pytest_runtest_teardown(nextitem): pass").tests("""
        @pytest.mark.parametrize("n", range(8))
        def test_it(n): n % 2 or os._exit(1)
    """)
    project.run("-n2").expect("4 failed, 4 passed")


def test_an_xfail_that_ends_a_workers_share_does_not_excuse_a_fixtures_error(project):
    project.tests("""
        @pytest.fixture(scope="module")
        def db():
            yield (rows := [])
            assert not rows, "a test leaked rows"
        @pytest.mark.warden_group("first")
        def test_leaks(db): db.append(1)
        @pytest.mark.warden_group("first")
        @pytest.mark.xfail
        def test_known(db): assert False
        def test_last(db): pass
    """)
    project.plain().expect("2 passed, 1 xfailed, 1 error")
    project.run("-n2", "--warden-dist=loadgroup").expect("2 passed, 1 xfailed, 1 error", "leaked")


def test_an_xfail_still_excuses_what_it_does_in_plain_pytest(project):
    project.tests("""
        @pytest.fixture
        def own():
            yield
            raise KeyError
        @pytest.mark.xfail
        def test_known(own): assert False
        def test_last(): pass
    """)
    project.same_as_plain().expect("1 passed, 2 xfailed")


def test_a_plugin_may_run_a_tests_phases_in_a_fork(project):
    project.conftest("""
        from _pytest.runner import runtestprotocol
        @pytest.hookimpl(tryfirst=True)
        def pytest_runtest_protocol(item):
            if (child := os.fork()) == 0:
                note("forked", [report.outcome for report in runtestprotocol(item, log=False)])
                os._exit(0)
            os.waitpid(child, 0)
    """).tests("def test_a(): pass\ndef test_b(): pass")
    project.run("-n2", "-Wignore").expect("2 passed")
    assert project.notes("forked") == [["passed"] * 3] * 2


@pytest.mark.parametrize("workers", ["-n1", "-n2"])
def test_a_projects_own_loop_may_call_the_run_off(project, workers):
    project.conftest("def pytest_runtestloop(): return True").tests("def test_a(): note('ran')")
    assert (project.run(workers).code, project.notes("ran")) == (project.plain().code, [])


@pytest.mark.parametrize(
    ("conftest", "message"),
    [
        (
            "def pytest_runtestloop(session): session.ihook.pytest_runtest_protocol(item=session.items[0], nextitem=None)",
            "runs tests by itself",
        ),
        (
            "def pytest_runtest_call(item): item.session.items.append(item)",
            "session.items was changed",
        ),
        ("def pytest_runtest_call(item): item.session.items.clear()", "session.items was changed"),
    ],
)
def test_running_other_tests_than_were_collected_is_refused(project, conftest, message):
    result = project.conftest(conftest).tests("def test_a(): pass\ndef test_b(): pass").run()
    assert (result.code, message in result.out) == (4, True)
