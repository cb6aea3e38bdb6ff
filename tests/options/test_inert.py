"""Without --warden the run is plain pytest's."""

import os

import pytest


@pytest.mark.quick
def test_neither_the_extension_nor_the_runner_is_loaded(project):
    project.tests("""
        def test_modules():
            note("loaded", sorted(name for name in sys.modules if name.startswith("pytest_warden.")))
            assert "PYTEST_WARDEN_WORKER" not in os.environ
    """)
    assert "warden:" not in project.plain().expect("1 passed").out.replace("plugins: warden", "")
    [loaded] = project.notes("loaded")
    packages = {name.split(".")[1] for name in loaded}
    assert packages.isdisjoint({"_native", "controller", "worker"})
    # Each module adds to the start-up of every plain run, so of a feature only its options load.
    assert not [name for name in loaded if name.count(".") > 2]
    assert 0 < len([name for name in loaded if ".features." not in name]) <= 8, loaded


@pytest.mark.quick
def test_markers_and_keys_pass_the_strict_checks(project):
    project.write("pytest.ini", "[pytest]\ntimeout = 5\ntimeout_func_only = 1\nwarden_grace = 1\n")
    project.tests("""
        @pytest.mark.timeout(1)
        @pytest.mark.warden_group(name="a")
        @pytest.mark.xdist_group("a")
        @pytest.mark.warden_lock("db")
        @pytest.mark.warden_serial
        def test_marked(worker_id, testrun_uid):
            assert worker_id == "master"
    """)
    project.plain("--strict-markers", "--strict-config").expect("1 passed")


def test_one_line_says_that_the_shared_flags_need_warden(project):
    project.tests("def test_slow(): time.sleep(0.2)")
    result = project.plain("-q", "-n", "2", "--timeout", "0.01").expect("1 passed")
    assert result.out.count("--timeout and -n need --warden") == 1


def test_a_conftests_own_timeout_option_still_works(project):
    project.conftest("""
        def pytest_addoption(parser):
            parser.addoption("--timeout", default="short")
            parser.addini("timeout", "", type="args")
    """)
    project.tests("""
        def test_option(pytestconfig):
            assert (pytestconfig.getoption("timeout"), pytestconfig.getini("timeout")) == ("long", [])
    """)
    assert "--warden" not in project.plain("--timeout=long").expect("1 passed").out


@pytest.mark.parametrize("flags", ["--warden --timeout=5", "--warden-shard=2/2", "--warden-watch"])
def test_no_warden_beats_every_flag_that_asks_for_it(project, flags):
    project.write("pytest.ini", f"[pytest]\naddopts = {flags}\ntimeout = 5")
    project.tests("def test_parent(): note('parent', os.getppid())")
    project.plain("--no-warden", "--warden").expect("1 passed")
    assert project.notes("parent") == [os.getpid()]
    assert not (project.path / ".pytest_warden").exists()


@pytest.mark.parametrize("plugins", [[], ["xdist", "timeout"]])
def test_settings_that_only_warden_reads_do_not_stop_such_a_run(project, plugins):
    project.plugins += plugins
    (project.path / "pytest.ini").unlink()
    settings = 'addopts = "--warden -n 1% --testrunuid=a"\ntimeout = 60'
    project.write("pyproject.toml", f"[tool.pytest.ini_options]\n{settings}")
    project.tests("def test_a(): assert 'PYTEST_WARDEN_WORKER' not in os.environ")
    project.plain("--no-warden").expect("1 passed")
