import pytest


@pytest.mark.quick
@pytest.mark.start_methods("fork", "spawn")
def test_a_crash_at_import_is_tried_twice_and_named(project):
    project.tests("note('imported')\nos.abort()")
    project.run("-n2").expect(
        "1 error", "SIGABRT", "during collection", 'test_it.py", line 3', code=2
    )
    assert len(project.notes("imported")) == 2


@pytest.mark.start_methods("fork", "spawn")
def test_a_conftest_that_fails_in_workers_only(project):
    project.conftest("if worker(): raise KeyError('only here')").tests("def test_a(): pass")
    project.run().expect("1 error", "KeyError: 'only here'", code=2)


@pytest.mark.start_methods("fork", "spawn")
def test_a_crash_at_exit(project):
    project.tests("import atexit\ndef test_a(): atexit.register(os.abort)")
    project.run().expect("1 passed, 1 error", "SIGABRT) during interpreter exit")


@pytest.mark.start_methods("fork", "spawn")
def test_a_crash_in_a_session_fixtures_teardown(project):
    project.tests("""
        @pytest.fixture(scope="session")
        def resource():
            yield
            os._exit(0)
        def test_a(resource): pass
    """)
    project.run().expect("1 passed, 1 error", "exit code 0 during the teardown of session fixtures")


@pytest.mark.quick
def test_replacements_that_never_start_a_test_fail_their_tests(project):
    project.tests("""
        if noted("crashed"):
            note("imported"); os._exit(5)
        def test_crashes(): note("crashed"); os._exit(1)
        def test_b(): pass
        def test_c(): pass
    """)
    result = project.run("--warden-start=spawn").expect("3 failed", "Not run", "exit code 5")
    assert len(project.notes("imported")) == 2
    assert len(result.cases) == 3


def test_a_replacement_whose_session_cannot_start_fails_its_tests_with_the_cause(project):
    project.conftest("def pytest_sessionstart(): os.mkdir('lock')")
    project.tests("def test_crashes(): os._exit(1)\ndef test_b(): pass")
    project.run().expect("2 failed", "FileExistsError", "Crash: worker 0")
