"""A new worker sets wide fixtures up again, and that must not cost each test a timeout."""

import pytest

TESTS = """
    @pytest.mark.parametrize("n", range(8))
    def test_needs(n, image): pass
    def test_free(): pass
"""


@pytest.mark.parametrize("fault", ["hang()", "os._exit(1)"])
def test_a_fixture_that_keeps_ending_workers_is_given_up(project, fault):
    project.conftest(f"@pytest.fixture(scope='session')\ndef image(): note('tried'); {fault}")
    result = project.tests(TESTS).run("--timeout=0.5").expect("1 passed, 8 errors")
    assert len(project.notes("tried")) == 2
    assert result.out.count("\nNot run: the fixture 'image' keeps ending its worker\n") == 6


def test_it_is_given_up_only_for_the_module_and_parameter_that_it_fails_for(project):
    project.conftest("""
        @pytest.fixture(scope="module", params=["good", "bad"])
        def image(request): request.param == "good" or request.path.name == "test_z.py" or os._exit(1)
    """)
    project.tests(TESTS).write("test_z.py", TESTS).run().expect("26 passed, 8 errors")


def test_a_test_does_not_pay_for_a_set_up_that_plain_pytest_would_not_repeat(project):
    project.tests("""
        @pytest.fixture(scope="session", autouse=True)
        def image(): time.sleep(1.5)
        @pytest.mark.timeout(30)
        def test_first(): os._exit(1)
        def test_second(): time.sleep(0.2)
    """)
    project.run("--timeout=1").expect("1 failed, 1 passed", "Crash")


@pytest.mark.parametrize(("fault", "name"), [("hang()", "gw0"), ("hang_holding_the_gil()", "gw2")])
def test_a_name_is_taken_over_only_after_a_whole_teardown(project, fault, name):
    project.tests(f"""
        @pytest.mark.warden_group("one")
        @pytest.mark.parametrize("n", range(2))
        def test_it(n, worker_id): note("names", worker_id); n or {fault}
        def test_other(): pass
    """)
    result = project.run("-n2", "--warden-dist=loadgroup", "--timeout=1").expect(
        "1 failed, 2 passed"
    )
    assert project.notes("names") == ["gw0", name]
    assert ("Teardown was cut short" in result.out) == (name == "gw2")
