"""Plugins that sort tests, or that make one test depend on another."""

import pytest

pytestmark = pytest.mark.needs("plugins")


def expect_twice(project, counts, *args):
    """Plain pytest's counts, without history and then with it."""
    project.plain().expect(counts)
    for _ in range(2):
        project.run("-n3", *args).expect(counts)


@pytest.mark.parametrize(
    ("flushing", "args"),
    [("test_a.py", []), ("test_z.py", []), ("test_seeded.py", ["--warden-dist=loadfile"])],
    ids=["reordered", "sorted already", "loadfile"],
)
def test_django_tests_that_flush_the_database_stay_last(project, flushing, args):
    project.plugins.append("django")
    project.write("pytest.ini", "[pytest]\nDJANGO_SETTINGS_MODULE = settings\n")
    project.write(
        "settings.py",
        """
        INSTALLED_APPS = ["django.contrib.contenttypes", "django.contrib.auth"]
        DATABASES = {"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": ":memory:"}}
        """,
    )
    project.conftest("""
        @pytest.fixture(scope="session")
        def django_db_setup(django_db_setup, django_db_blocker):
            from django.contrib.auth.models import Group
            with django_db_blocker.unblock(): Group.objects.create(name="seed")
    """)
    reads = """
        from django.contrib.auth.models import Group
        @pytest.mark.parametrize("n", range(3))
        def test_reads(db, n): time.sleep(0.03); assert Group.objects.count() == 1
    """
    flushes = """
        @pytest.mark.parametrize("n", range(3))
        def test_flushes(transactional_db, n): time.sleep(0.2)
    """
    files = dict.fromkeys(["test_seeded.py", "test_t.py", "test_u.py", "test_v.py"], reads)
    files[flushing] = flushes + files.get(flushing, "")
    for name, text in files.items():
        project.write(name, text)
    expect_twice(project, "15 passed", *args)


CHAIN = """
    @pytest.mark.dependency()
    def test_create(): time.sleep(0.05)
    @pytest.mark.dependency(depends=["test_create"])
    def test_use(): time.sleep(0.2)
    @pytest.mark.dependency(depends=["test_use"])
    def test_remove(): assert False
"""
FIRST = "@pytest.mark.dependency({})\ndef test_first(): pass\n"
SECOND = "@pytest.mark.dependency(depends=[{!r}], scope={!r})\ndef test_second(): pass\n"
CALLS = "from pytest_dependency import depends\n"
DEPENDENCIES = {
    "class": {
        "test_a.py": """
            class TestIt:
                @pytest.mark.dependency()
                def test_first(self): pass
                @pytest.mark.dependency(depends=["test_first"], scope="class")
                def test_second(self): pass
        """
    },
    "session": {
        "test_a.py": FIRST.format(""),
        "test_b.py": SECOND.format("test_a.py::test_first", "session"),
    },
    "package and name": {
        "tests/__init__.py": "",
        "tests/test_a.py": FIRST.format("name='login'"),
        "tests/test_b.py": SECOND.format("login", "package"),
    },
    "automark": {
        "pytest.ini": "[pytest]\nautomark_dependency = true\n",
        "test_a.py": "def test_first(): pass",
        "test_b.py": SECOND.format("test_a.py::test_first", "session"),
    },
    "call with automark": {
        "pytest.ini": "[pytest]\nautomark_dependency = true\n",
        "test_a.py": CALLS
        + "def test_first(): pass\ndef test_second(request): depends(request, ['test_first'])",
    },
    "call in a fixture's helper": {
        "conftest.py": """
            import pytest_dependency as plugin
            def require(request, **how): plugin.depends(request, ["login"], **how)
            @pytest.fixture
            def user(request): require(request, scope="session")
        """,
        "test_a.py": FIRST.format("name='login'"),
        "test_b.py": "def test_second(user): pass",
    },
}


@pytest.fixture
def dependency(project):
    project.plugins.append("pytest_dependency")
    return project


@pytest.mark.parametrize("flag", ["-ra", "--warden-work-stealing", "--warden-dist=loadgroup"])
def test_a_failure_at_the_end_of_a_chain_is_not_skipped(dependency, flag):
    dependency.tests(CHAIN).write("test_other.py", "def test_other(): time.sleep(0.4)")
    expect_twice(dependency, "1 failed, 3 passed", flag)


@pytest.mark.parametrize("files", DEPENDENCIES.values(), ids=DEPENDENCIES)
def test_each_kind_of_dependency_is_met(dependency, files):
    for name, text in files.items():
        dependency.write(name, text)
    dependency.same_as_plain().expect("2 passed")


def test_modules_with_separate_dependencies_run_side_by_side(dependency):
    for name in "ab":
        dependency.write(
            f"test_{name}.py",
            FIRST.format("")
            + SECOND.format("test_first", "module")
            + "def test_meets(): note('met'); wait_for('met', 2)",
        )
    dependency.run("-n2").expect("6 passed")


def test_a_shard_has_a_whole_chain(dependency):
    dependency.tests(CHAIN).write("test_other.py", "def test_other(): pass")
    dependency.run("--warden-shard=1/2").expect("1 failed, 2 passed, 1 deselected")


def test_pytest_order_keeps_relative_tests_together_across_files(project):
    project.plugins.append("pytest_order")
    project.write("state.py", "done = []")
    project.write(
        "test_a.py",
        """
        from state import done
        @pytest.mark.order(after="test_b.py::TestB::test_cases")
        def test_last(): assert done == ["first", 0, 1]
        """,
    )
    project.write(
        "test_b.py",
        """
        from state import done
        class TestB:
            @pytest.mark.parametrize("n", range(2))
            def test_cases(self, n): done.append(n)
        @pytest.mark.order(before="TestB::test_cases")
        def test_first(): done.insert(0, "first")
        """,
    )
    expect_twice(project, "4 passed")


def test_ordinal_marks_make_no_group(project):
    project.plugins.append("pytest_order")
    project.tests("""
        @pytest.mark.order(2)
        def test_a(): note("met"); wait_for("met", 2)
        @pytest.mark.order(1)
        def test_b(): note("met"); wait_for("met", 2)
    """)
    project.run("-n2").expect("2 passed")


def test_pytest_depends(project):
    project.plugins.append("pytest_depends")
    project.write(
        "test_a.py",
        """
        @pytest.mark.depends(on=["built", "test_b.py::TestB"])
        def test_uses(): pass
        @pytest.mark.depends(on="test_uses")
        def test_last(): assert False
        """,
    )
    project.write(
        "test_b.py",
        """
        @pytest.mark.depends(name="built")
        def test_builds(): pass
        class TestB:
            def test_method(self): pass
        """,
    )
    expect_twice(project, "1 failed, 3 passed")


def test_pytest_steps(project):
    project.tests("""
        import pytest_steps
        @pytest_steps.test_steps("a", "b")
        def test_generator():
            note("steps", "a"); yield
            note("steps", "b"); yield
        @pytest_steps.test_steps("a", "b")
        def test_parametrized(test_step, steps_data):
            assert hasattr(steps_data, "seen") == (test_step == "b")
            steps_data.seen = True
    """)
    project.same_as_plain(workers=4).expect("4 passed")
    assert project.notes("steps") == ["a", "b"]
