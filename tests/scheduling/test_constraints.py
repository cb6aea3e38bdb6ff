import itertools

import pytest

SCHEDULERS = pytest.mark.parametrize("scheduler", ["-ra", "--warden-work-stealing"])
SPANS = """
    @pytest.fixture(autouse=True)
    def span(request):
        began = time.monotonic()
        time.sleep(0.03)
        yield
        note("spans", [request.node.name, began, time.monotonic()])
"""


def overlapping(project):
    pairs = itertools.permutations(project.notes("spans"), 2)
    return {
        (a[0].partition("[")[0], b[0].partition("[")[0])
        for a, b in pairs
        if a[1] < b[2] and b[1] < a[2]
    }


@SCHEDULERS
@pytest.mark.parametrize(
    ("flag", "key"),
    [
        ("--warden-dist=loadfile", "__name__"),
        ("--dist=loadfile", "__name__"),
        ("--warden-dist=loadscope", "__name__ + type(self).__name__"),
        ("--warden-dist=loadgroup", "type(self).__name__"),
    ],
)
def test_a_group_stays_on_one_worker(project, scheduler, flag, key):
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
    project.run("-n3", flag, scheduler).expect("16 passed")
    placed = {tuple(note) for note in project.notes("ran")}
    assert len(placed) == len(dict(placed))
    assert len({worker for _, worker in placed}) > 1


@SCHEDULERS
@pytest.mark.parametrize("fault", ["os._exit(1)", "hang()"])
def test_the_rest_of_a_group_stays_together_after_a_kill(both, scheduler, fault):
    both.tests(f"""
        @pytest.mark.warden_group(name="one")
        @pytest.mark.parametrize("n", range(6))
        def test_grouped(n):
            note("ran", [n, worker()])
            if n == 1: {fault}
            time.sleep(0.03)
        def test_free(): pass
    """)
    both.run("-n2", "--warden-dist=loadgroup", "--timeout=1", scheduler).expect(
        "1 failed, 6 passed"
    )
    # A worker that lived to tear its fixtures down leaves its name to its replacement.
    successor = "gw0" if fault == "hang()" else "gw2"
    assert both.notes("ran") == [[n, "gw0" if n < 2 else successor] for n in range(6)]


@SCHEDULERS
def test_locks_and_serial_tests(both, scheduler):
    both.conftest(SPANS).tests("""
        cases = pytest.mark.parametrize("n", range(5))
        @cases
        @pytest.mark.warden_lock("db")
        def test_db(n): n == 2 and os._exit(1)
        @cases
        @pytest.mark.warden_serial
        def test_serial(n): pass
        @cases
        @pytest.mark.warden_lock("db")
        @pytest.mark.warden_lock(name="port")
        def test_both(n): pass
        @cases
        @pytest.mark.warden_lock("port")
        def test_port(n): pass
        @cases
        def test_free(n): pass
    """)
    both.run("-n3", scheduler).expect("1 failed, 24 passed")
    allowed = {("test_db", "test_port"), ("test_port", "test_db")}
    seen = overlapping(both)
    assert {pair for pair in seen if "test_free" not in pair} <= allowed
    assert not any("test_serial" in pair for pair in seen)


@SCHEDULERS
def test_nobody_waits_for_a_lock_while_other_tests_are_ready(both, scheduler):
    both.tests("""
        @pytest.mark.warden_lock("db")
        @pytest.mark.parametrize("n", range(4))
        def test_locked(n): wait_for("free", 4)
        @pytest.mark.parametrize("n", range(4))
        def test_free(n): note("free")
    """)
    both.run("-n2", scheduler).expect("8 passed")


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
