"""Scheduling by the memory that tests take, and replacing workers that keep it."""

LARGE = """
    def take(mebibytes):
        note("events", mebibytes)
        block = b"x" * (mebibytes << 20)
        time.sleep(0.2)
        del block
        note("events", -mebibytes)
"""


def totals(project):
    total = 0
    for change in project.notes("events"):
        total += change
        yield total


def test_history_keeps_large_tests_apart_and_one_over_the_budget_alone(project):
    project.tests(f"""{LARGE}
    @pytest.mark.parametrize("n", range(3))
    def test_large(n): take(100)
    def test_larger_than_the_budget(): take(200)
    @pytest.mark.parametrize("n", range(8))
    def test_small(n): take(1)
    """)
    project.run("-n1").expect("12 passed")
    project.forget_notes()
    project.run("-n3", "--warden-memory-budget=150M").expect("12 passed")
    seen = set(totals(project))
    assert max(seen) == 200
    assert seen & {101, 102}


def test_a_large_module_fixture_is_set_up_once_and_never_beside_another(project):
    for name in "abc":
        project.write(
            f"test_{name}.py",
            """
        @pytest.fixture(scope="module", autouse=True)
        def data():
            note("events", 100)
            block = b"x" * (100 << 20)
            yield
            del block
            note("events", -100)
        @pytest.mark.parametrize("n", range(3))
        def test_it(n): time.sleep(0.1)
        """,
        )
    project.run("-n3").expect("9 passed")
    project.forget_notes()
    result = project.run("-n3", "--warden-memory-budget=150M")
    result.expect("9 passed")
    assert "replaced" not in result.out
    assert list(totals(project)) == [100, 0] * 3


def test_a_first_tests_peak_is_known_though_its_keeper_samples_late(project):
    project.tests("""
    @pytest.mark.parametrize("n", range(2))
    def test_large(n):
        note("events", 100)
        block = b"x" * (100 << 20)
        os.kill(os.getppid(), signal.SIGCONT)
        if not noted("measured"):
            wait_for("events", 2)
        time.sleep(0.3)
        del block
        note("events", -100)
    """)
    project.conftest("""
    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop():
        if worker() is not None and not noted("measured"):
            os.kill(os.getppid(), signal.SIGSTOP)
    """)
    project.run("-n2", "--warden-start=spawn").expect("2 passed")
    project.forget_notes()
    project.note("measured").run("-n2", "--warden-memory-budget=150M").expect("2 passed")
    assert list(totals(project)) == [100, 0] * 2


def test_a_worker_that_keeps_memory_is_replaced_after_its_teardown(project):
    project.tests("""
    KEPT = []
    @pytest.fixture(scope="session", autouse=True)
    def shared():
        note("set up", os.getpid())
        yield
        note("torn down", os.getpid())
    @pytest.mark.parametrize("n", range(14))
    def test_leaks(n):
        KEPT.append(b"x" * (30 << 20))
        time.sleep(0.15)
    """)
    project.run("-n2", "--warden-memory-budget=100M").expect("14 passed", "MiB behind")
    assert len(project.notes("set up")) > 2
    assert sorted(project.notes("torn down")) == sorted(project.notes("set up"))


def test_a_kill_by_another_program_is_not_put_down_to_memory(project):
    project.tests("def test_it(): os.kill(os.getpid(), 9)")
    project.run().expect("1 failed", "SIGKILL")
