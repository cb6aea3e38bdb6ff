import pytest

KINDS = pytest.mark.parametrize("stuck", ["hang()", "hang_holding_the_gil()"])


@pytest.mark.quick
@pytest.mark.start_methods("fork", "spawn")
def test_fixtures_are_torn_down_before_the_kill(project):
    project.tests("""
        @pytest.fixture(scope="session")
        def outer():
            yield
            note("down", "session")
        @pytest.fixture
        def inner(outer):
            yield
            time.sleep(0.5)
            note("down", "function")
        def test_hangs(inner): hang()
        def test_next(): pass
    """)
    project.run("--timeout=0.3").expect("1 failed, 1 passed")
    assert project.notes("down") == ["function", "session"]


def test_the_grace_period_bounds_that_teardown(project):
    project.tests("""
        @pytest.fixture
        def stuck():
            yield
            hang()
        def test_hangs(stuck): print("said" + " out"); hang()
    """)
    project.run("--timeout=0.3", "--warden-grace=0.3").expect(
        "1 failed", "said out", "in test_hangs"
    )


@KINDS
@pytest.mark.parametrize(
    ("fixture", "body", "counts", "during"),
    [
        ("{}; yield", "pass", "1 passed, 1 error", "set-up"),
        ("yield; {}", "pass", "2 passed, 1 error", "teardown"),
        ("yield; {}", "assert 'kept' == ''", "1 failed, 1 passed, 1 error", "teardown"),
    ],
)
def test_a_hang_in_a_fixture_is_charged_to_its_phase(project, stuck, fixture, body, counts, during):
    project.tests(f"""
        @pytest.fixture
        def resource(): {fixture.format(stuck)}
        def test_uses(resource): {body}
        def test_next(): pass
    """)
    result = project.run("--timeout=0.4").expect(
        counts, f"exceeded 0.4s during {during}", "in resource"
    )
    assert ("'kept'" in result.out) == ("kept" in body)


AFTER_TESTS = {
    "session fixture": (
        "@pytest.fixture(scope='session', autouse=True)\ndef culprit():\n    yield\n    {}",
        "during the teardown of session fixtures",
    ),
    "sessionfinish": (
        "def culprit(): {}\ndef pytest_sessionfinish():\n    if worker(): culprit()",
        "during session finish",
    ),
    "atexit": (
        "def culprit(): {}\ndef pytest_runtest_call():\n    import atexit; atexit.register(culprit)",
        "during interpreter exit",
    ),
    "thread": (
        "def culprit():\n    threading.main_thread().join(); {}\n"
        "def pytest_runtest_call(): threading.Thread(target=culprit).start()",
        "during interpreter exit",
    ),
}


@pytest.mark.start_methods("fork", "spawn")
@KINDS
@pytest.mark.parametrize(("conftest", "named"), AFTER_TESTS.values(), ids=AFTER_TESTS)
def test_a_hang_after_the_tests_fails_the_run_and_blames_no_test(project, stuck, conftest, named):
    project.conftest(conftest.format(stuck)).tests("def test_a(): pass")
    result = project.run("--timeout=1", "--warden-grace=0.5", "-q")
    result.expect("1 passed, 1 error", named, "in culprit")
    assert result.cases == [("outside_tests", "error"), ("test_a", "passed")]


@pytest.mark.start_methods("fork", "spawn")
@KINDS
def test_a_hang_at_import_has_its_own_deadline(project, stuck):
    project.write("test_fine.py", "def test_a(): note('ran')").tests(
        f"print('said' + ' out')\n{stuck}"
    )
    result = project.run("-n2", "--timeout=60", "--warden-collect-timeout=3")
    result.expect(
        "1 error", "ERROR collecting test_it.py", "3s during collection", "said out", code=2
    )
    assert 'test_it.py", line 3, in <module>' in result.out
    assert project.notes("ran") == []


def test_a_hang_in_a_conftests_import(project):
    run = project.conftest("hang_holding_the_gil()").start("--warden-collect-timeout=1")
    run.wait().expect("1 error", 'conftest.py", line 2', code=2)


def test_a_hang_in_a_conftests_import_in_the_controller(project):
    run = project.conftest("hang_holding_the_gil()").start("-n2", "--warden-collect-timeout=1")
    result = run.wait(survivors=True)
    assert result.code == 1
    assert 'conftest.py", line 2' in result.out
