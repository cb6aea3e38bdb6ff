"""Each worker keeps the collection's order, and tests that depend on each other stay together."""

import functools

import pytest
from pytest_warden.worker.order import only_loops_over_items

RECORD = """
    def pytest_runtest_call(item): note("ran", [worker(), item.nodeid])
"""


def write_files(project):
    """The later a test is, the longer it takes, so history would reverse the order."""
    for number, name in enumerate("abcd"):
        project.write(
            f"test_{name}.py",
            f"""
            @pytest.mark.parametrize("n", range(4))
            def test_it(n): time.sleep(0.01 * n * {number + 1})
            """,
        )


def runs(project):
    """What each worker ran, without history and then with it."""
    for _ in range(2):
        project.forget_notes()
        project.run("-n2").expect("16 passed")
        ran = project.notes("ran")
        for worker in {worker for worker, _ in ran}:
            yield [nodeid for on, nodeid in ran if on == worker]


@pytest.mark.parametrize(
    "hook",
    [
        "def pytest_collection_modifyitems(items): items.sort(key=lambda item: item.name)",
        "def pytest_collection_modifyitems(items): items.sort(key=lambda item: item.nodeid)",
    ],
    ids=["interleaves files", "finds them sorted"],
)
def test_each_worker_keeps_a_hooks_order(project, hook):
    write_files(project.conftest(f"{RECORD}    {hook}\n"))
    project.plain()
    expected = [nodeid for _, nodeid in project.notes("ran")]
    for ran in runs(project):
        assert ran == sorted(ran, key=expected.index)


def test_quick_modules_stay_whole(project):
    for name in "abcde":
        project.write(
            f"test_{name}.py",
            """
            seen = []
            @pytest.mark.parametrize("n", range(3))
            def test_it(n): assert len(seen) == n; seen.append(n)
            """,
        )
    for _ in range(2):
        project.run("-n2").expect("15 passed")


@pytest.mark.parametrize("dist", ["test", "loadgroup"])
def test_an_incremental_class_is_a_group_and_joins_the_users(project, dist):
    project.write("pytest.ini", "[pytest]\nmarkers = incremental\n").tests("""
        @pytest.fixture(autouse=True)
        def record(request): note("on", [request.node.name, worker()])
        @pytest.mark.incremental
        class TestSteps:
            def test_a(self): time.sleep(0.2)
            @pytest.mark.warden_group("one")
            def test_b(self): pass
        @pytest.mark.warden_group("one")
        def test_c(): pass
    """)
    project.run("-n3", f"--warden-dist={dist}").expect("3 passed")
    on = dict(project.notes("on"))
    assert on["test_a"] == on["test_b"]
    assert (on["test_c"] == on["test_a"]) == (dist == "loadgroup")


@pytest.mark.parametrize(
    ("body", "harmless"),
    [
        ("pass", True),
        ("for item in items: item.add_marker('items')", True),
        ("other = 1\n for item in items: pass", True),
        ("print([item.name for item in items], session.config)", True),
        ("for item in items: print(item.keywords.items())", True),
        ("items.sort()", False),
        ("items[:] = [item for item in items]", False),
        ("print(items, config)", False),
        ("print(config, items)", False),
        ("alias = items; alias.reverse()", False),
        ("session.items.reverse()", False),
        ("session.items = []", False),
        ("print(session)", False),
        ("for item in items: item.session.items.reverse()", False),
        ("(lambda: items.reverse())()", False),
    ],
)
def test_a_hook_is_harmless_only_if_it_loops_over_the_items(body, harmless):
    scope = {}
    exec(f"def hook(session, config, items):\n {body}", scope)
    assert only_loops_over_items(scope["hook"]) == harmless


def test_a_decorated_hook_may_do_anything():
    def hook(items):
        items.sort()

    assert not only_loops_over_items(functools.wraps(hook)(lambda tests: hook(tests)))
    assert not only_loops_over_items(lambda *arguments: hook(*arguments))
    assert not only_loops_over_items(functools.partial(hook))
