"""How tests are divided among workers: one run in real processes for each behaviour.

`crates/warden-core/tests` checks the single decisions, and the balance on a simulated clock.
"""

import pytest

RECORD = """
    @pytest.fixture(autouse=True)
    def record(request):
        note("ran", [request.node.name, worker()])
"""


@pytest.mark.start_methods("fork", "spawn")
def test_one_worker_keeps_pytests_order_and_fixture_life(project):
    project.conftest("""
        @pytest.fixture(scope="session", params="ab")
        def backend(request):
            note("log", "up " + request.param); yield; note("log", "down " + request.param)
        @pytest.fixture(scope="module")
        def module(request):
            note("log", "up " + request.module.__name__); yield; note("log", "down")
        def pytest_runtest_call(item): note("log", item.nodeid)
    """)
    for name in "xy":
        project.write(
            f"test_{name}.py",
            """
            @pytest.mark.warden_serial
            def test_serial(module): pass
            def test_backend(backend, module): pass
            @pytest.mark.warden_lock("db")
            def test_slow(): time.sleep(0.05)
            """,
        )
    project.plain()
    expected = project.notes("log")
    for _ in ("without history", "with history"):
        project.forget_notes()
        project.run().expect("8 passed")
        assert project.notes("log") == expected


def test_an_idle_worker_takes_the_tests_behind_a_slow_one(project):
    project.tests("""
        def test_slow(): wait_for("ran", 19)
        @pytest.mark.parametrize("n", range(19))
        def test_quick(n): note("ran")
    """)
    project.run("-n2").expect("20 passed", "across 2 worker(s)")


def test_the_second_run_gives_the_longest_file_a_worker_of_its_own(project):
    project.conftest(RECORD).tests("""
        @pytest.mark.parametrize("n", range(6))
        def test_short(n): time.sleep(0.01)
    """)
    project.write("test_y.py", "def test_long_b(): time.sleep(0.4)")
    project.write("test_z.py", "def test_long_a(): time.sleep(0.6)")
    project.run("-n2")
    project.forget_notes()
    project.run("-n2").expect("8 passed")
    ran = project.notes("ran")
    assert [name for name, worker in ran if worker == "gw0"] == ["test_long_a"]
    assert [name for name, worker in ran if worker == "gw1"][-1] == "test_long_b"


def test_a_new_worker_helps_with_a_file_that_the_other_has_passed(project):
    project.conftest("def pytest_sessionfinish(): worker() and note('finished')")
    project.write(
        "test_a.py",
        """
        def test_slow(): wait_for("helped"); assert not noted("finished")
        def test_clean(): note("helped", worker()); assert not hasattr(sys, "dirt")
        """,
    ).write("test_b.py", "def test_dirty(): sys.dirt = 1")
    project.run("-n2", "--poolwatch").expect("3 passed")


def test_what_a_later_file_leaves_behind_does_not_reach_an_earlier_one(project):
    project.write("test_a.py", "def test_slow(): time.sleep(0.4)\ndef test_other(): pass")
    project.write("test_b.py", "def test_clean(): assert not hasattr(sys, 'dirt')")
    project.write(
        "test_c.py", "def test_dirty(): sys.dirt = 1; time.sleep(0.2)\ndef test_other(): pass"
    )
    for _ in ("without history", "with history"):
        project.run("-n2").expect("5 passed")


def test_a_costly_module_fixture_is_set_up_once_when_history_knows_it(project):
    for name, count in [("a", 2), ("b", 7), ("c", 3), ("d", 4)]:
        project.write(
            f"test_{name}.py",
            f"""
            @pytest.fixture(scope="module")
            def db(): note("up", __name__); time.sleep(0.6)
            @pytest.mark.parametrize("n", range({count}))
            def test_it(db, n): time.sleep(0.005)
            """,
        )
    project.run("-n2")
    project.forget_notes()
    project.run("-n2").expect("16 passed")
    assert sorted(project.notes("up")) == ["test_a", "test_b", "test_c", "test_d"]


def test_failed_tests_go_first_on_every_worker(project):
    project.conftest(RECORD).tests("""
        @pytest.mark.parametrize("n", range(10))
        def test_it(n): time.sleep(0.02); assert n < 8
    """)
    project.run("-n2")
    project.forget_notes()
    project.run("-n2", "--ff").expect("2 failed, 8 passed")
    first = {worker: name for name, worker in reversed(project.notes("ran"))}
    assert first == {"gw0": "test_it[8]", "gw1": "test_it[9]"}


def test_chunks_come_from_one_queue(project):
    project.conftest(RECORD).tests("""
        @pytest.mark.parametrize("n", range(12))
        def test_it(n): time.sleep(0.02)
    """)
    result = project.run("-n2", "--warden-work-stealing", "--warden-chunk-size=2")
    result.expect("12 passed", "2 worker(s) (work-stealing scheduling)", "across 2 worker(s)")
    on = dict(project.notes("ran"))
    assert (on["test_it[0]"], on["test_it[2]"]) == ("gw0", "gw1")


def test_a_crashed_worker_is_replaced_to_take_over_tests_that_another_has_leased(project):
    project.tests("""
        def test_waits(): note("waiting"); wait_for("helped")
        def test_crashes(): wait_for("waiting"); os._exit(1)
        def test_helps(): note("helped")
        def test_other(): pass
    """)
    project.run("-n2").expect("1 failed, 3 passed")
