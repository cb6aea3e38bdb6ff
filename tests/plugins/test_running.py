"""Plugins that change how tests run: results match a plain run's, also after a kill."""

import pytest

pytestmark = pytest.mark.needs("plugins")

FAULT = """
        def test_fault():
            if worker(): os._exit(1)
            assert False
"""
DJANGO_SETTINGS = """
    INSTALLED_APPS = ["django.contrib.auth", "django.contrib.contenttypes"]
    DATABASES = {"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": "db", "TEST": {"NAME": "test_db"}}}
"""


@pytest.mark.start_methods("fork", "spawn")
@pytest.mark.usefixtures("with_and_without_xdist")
def test_django_has_a_database_for_each_worker(project):
    project.plugins.append("django")
    project.write("settings.py", DJANGO_SETTINGS).tests(
        FAULT
        + """
        from django.contrib.auth.models import Group
        from django.db import connection
        @pytest.mark.django_db(transaction=True)
        @pytest.mark.parametrize("n", range(4))
        def test_db(n):
            Group.objects.create(name="unique"); time.sleep(0.1)
            assert Group.objects.count() == 1
            note("names", [worker(), connection.settings_dict["NAME"]])
    """
    )
    project.same_as_plain("--ds=settings").expect("1 failed, 4 passed")
    assert all(name == f"test_db_{worker}" for worker, name in project.notes("names"))


@pytest.mark.start_methods("fork", "spawn")
@pytest.mark.parametrize(("plugin", "marker"), [("asyncio", "asyncio"), ("anyio", "anyio")])
def test_async_tests(project, plugin, marker):
    project.plugins.append(plugin)
    project.tests(f"""
        import asyncio
        @pytest.fixture
        def anyio_backend(): return "asyncio"
        @pytest.mark.{marker}
        @pytest.mark.parametrize("n", range(4))
        async def test_async(n):
            await asyncio.sleep(3600 if n == 0 and worker() else 0)
            assert n > 1
    """)
    out = project.same_as_plain("--timeout=1").expect("2 failed, 2 passed", "Timeout").out
    assert "in test_async\n    await asyncio.sleep" in out


@pytest.mark.start_methods("fork", "spawn")
@pytest.mark.usefixtures("with_and_without_xdist")
def test_hypothesis_and_mock(project):
    project.plugins += ["hypothesispytest", "pytest_mock"]
    project.tests(
        FAULT
        + """
        from hypothesis import given, strategies
        @given(strategies.integers())
        def test_holds(n): assert n == n
        @given(strategies.integers())
        def test_falsified(n): assert n < 50
        def test_mocks(mocker):
            mocker.patch("os.getcwd", return_value="elsewhere")
            assert os.getcwd() == "elsewhere"
    """
    )
    result = project.same_as_plain("--hypothesis-show-statistics")
    result.expect("2 failed, 2 passed", "n=50", "test_it.py::test_holds:")


@pytest.mark.start_methods("fork", "spawn")
@pytest.mark.usefixtures("with_and_without_xdist")
def test_randomly_has_one_order_and_one_seed(project):
    project.plugins.append("randomly")
    project.tests(
        FAULT
        + """
        import random
        @pytest.mark.parametrize("n", range(12))
        def test_draws(n): note("drawn", [n, random.random()])
    """
    )
    seed = project.run("-n2").out.partition("--randomly-seed=")[2].split()[0]
    parallel = project.notes("drawn")
    project.forget_notes()
    project.plain("-p", "no:cacheprovider", f"--randomly-seed={seed}")
    project.run(f"--randomly-seed={seed}").expect("1 failed, 12 passed")
    plain, single = project.notes("drawn")[:12], project.notes("drawn")[12:]
    assert (single, sorted(parallel)) == (plain, sorted(plain))


def test_with_one_worker_and_after_its_crash(project):
    project.plugins += ["django", "hypothesispytest", "pytest_mock", "anyio"]
    project.write("settings.py", DJANGO_SETTINGS).tests(
        FAULT
        + """
        from django.db import connection
        from hypothesis import given, strategies
        def test_db(db): assert connection.settings_dict["NAME"] == "test_db"
        @given(strategies.integers())
        def test_falsified(n): assert n < 50
        def test_mocks(mocker): assert mocker.patch("os.getcwd") is os.getcwd
        @pytest.mark.anyio
        @pytest.mark.parametrize("anyio_backend", ["asyncio"])
        async def test_async(anyio_backend): pass
    """
    )
    result = project.same_as_plain("--ds=settings", "--hypothesis-show-statistics", workers=1)
    result.expect("2 failed, 3 passed", "n=50", "test_it.py::test_falsified:")
