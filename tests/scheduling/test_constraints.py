"""Groups, locks and serial tests, in real processes.

`crates/warden-core/tests` checks the same rules on random suites, with each strategy.
"""

import pytest


@pytest.mark.parametrize(
    ("flag", "key"),
    [
        ("--warden-dist=loadfile", "__name__"),
        ("--dist=loadfile", "__name__"),
        ("--warden-dist=loadscope", "__name__ + type(self).__name__"),
        ("--warden-dist=loadgroup", "type(self).__name__"),
    ],
)
def test_a_group_stays_on_one_worker(project, flag, key):
    for name in "ab":
        project.write(
            f"test_{name}.py",
            f"""
            class Base:
                @pytest.mark.parametrize("n", range(4))
                def test_it(self, n): note("ran", [{key}, worker()]); time.sleep(0.02)
            @pytest.mark.warden_group(name="one")
            class TestOne(Base): pass
            @pytest.mark.xdist_group("two")
            class TestTwo(Base): pass
            """,
        )
    project.run("-n3", flag).expect("16 passed")
    placed = {tuple(note) for note in project.notes("ran")}
    assert len(placed) == len(dict(placed))
    assert len({worker for _, worker in placed}) > 1


@pytest.mark.parametrize("fault", ["os._exit(1)", "hang()"])
@pytest.mark.start_methods("fork", "spawn")
def test_the_rest_of_a_group_stays_together_after_a_kill(project, fault):
    project.tests(f"""
        @pytest.mark.warden_group(name="one")
        @pytest.mark.parametrize("n", range(6))
        def test_grouped(n):
            note("ran", [n, worker()])
            if n == 1: {fault}
            time.sleep(0.03)
        def test_free(): pass
    """)
    project.run("-n2", "--warden-dist=loadgroup", "--timeout=1").expect("1 failed, 6 passed")
    # A worker that lived to tear its fixtures down leaves its name to its replacement.
    successor = "gw0" if fault == "hang()" else "gw2"
    assert project.notes("ran") == [[n, "gw0" if n < 2 else successor] for n in range(6)]


@pytest.mark.parametrize(
    ("first", "second", "overlaps"),
    [
        ('[lock("db")]', '[lock("db")]', False),
        ('[lock("db"), lock(name="port")]', '[lock("cache"), lock("port")]', False),
        ("[]", "[pytest.mark.warden_serial]", False),
        ('[lock("db")]', '[lock("port")]', True),
    ],
    ids=["same lock", "one lock in common", "serial", "different locks"],
)
def test_a_test_waits_for_a_conflicting_one_while_others_run(project, first, second, overlaps):
    # The first test lasts until the other worker has reached the third. That worker comes to the
    # second test on its way, and runs it beside the first unless the marks forbid that.
    project.tests(f"""
        lock = pytest.mark.warden_lock
        @pytest.mark.parametrize("n", [pytest.param(1, marks={first})])
        def test_first(n): note("began"); wait_for("third"); note("ended")
        @pytest.mark.parametrize("n", [pytest.param(2, marks={second})])
        def test_second(n): wait_for("began"); note("overlaps", not noted("ended"))
        def test_third(): note("third")
    """)
    project.run("-n2").expect("3 passed")
    assert project.notes("overlaps") == [overlaps]


@pytest.mark.start_methods("fork", "spawn")
def test_a_crash_frees_the_lock(project):
    project.tests("""
        @pytest.mark.warden_lock("db")
        @pytest.mark.parametrize("n", range(3))
        def test_locked(n): n == 0 and os._exit(1)
        def test_free(): pass
    """)
    project.run("-n2").expect("1 failed, 3 passed")


def test_a_session_fixtures_error_is_kept_when_its_worker_waited_in_vain(project):
    project.tests("""
        @pytest.fixture(scope="session")
        def resource():
            yield
            raise KeyError("at the end")
        @pytest.mark.warden_lock("db")
        @pytest.mark.parametrize("n", range(2))
        def test_locked(n): wait_for("free"); time.sleep(0.2)
        def test_free(resource): note("free")
    """)
    project.run("-n2").expect("3 passed, 1 error", "at teardown of test_free", "at the end")
