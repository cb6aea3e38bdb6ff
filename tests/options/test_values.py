import os

import pytest

COUNT = 'def test_count(): note("count", worker() and os.getenv("PYTEST_XDIST_WORKER_COUNT", "1"))'


@pytest.mark.parametrize(
    ("argument", "message"),
    [
        ("--numprocesses=many", "--numprocesses takes a number from 0 to 1024, a percentage"),
        ("--numprocesses=-1", "--numprocesses takes"),
        ("--numprocesses=1.5", "--numprocesses takes"),
        ("--numprocesses=0%", "--numprocesses takes"),
        ("--numprocesses=99999", "--numprocesses takes"),
        ("--timeout=soon", "--timeout takes a number of seconds, 0 or more, not 'soon'"),
        ("--timeout=-1", "--timeout takes"),
        ("--timeout=nan", "--timeout takes"),
        ("-otimeout=1m", "the timeout setting takes"),
        ("-owarden_watch=banana", "the warden_watch setting takes true or false"),
        ("--warden-start=vfork", "--warden-start takes one of auto, fork, spawn"),
        ("--warden-chunk-size=0", "--warden-chunk-size takes a positive integer"),
        ("--warden-max-memory=2", "--warden-max-memory takes a size"),
        ("--warden-dist=each", "--warden-dist takes one of"),
        ("--dist=each", "--dist=each has no meaning under --warden"),
        ("--tx=popen", "--tx has no meaning under --warden"),
        ("--warden-disable-worker-plugin=nobody", "no plugin is named 'nobody'"),
    ],
)
def test_a_bad_value_is_a_usage_error(project, argument, message):
    result = project.tests(COUNT).run(argument)
    assert (result.code, project.notes("count")) == (4, [])
    assert message in result.out


@pytest.mark.parametrize("marker", ["timeout('soon')", "timeout", "warden_lock"])
def test_a_bad_marker_is_a_usage_error_that_names_the_test(project, marker):
    result = project.tests(f"@pytest.mark.{marker}\ndef test_marked(): pass").run()
    assert result.code == 4
    assert f"test_it.py::test_marked: @pytest.mark.{marker.partition('(')[0]} takes" in result.out


@pytest.mark.parametrize(
    ("value", "count"), [("auto", 1), ("logical", 1), ("50%", 1), ("300%", 3), ("5", 5)]
)
def test_worker_counts_respect_affinity(project, value, count):
    one_cpu = {min(os.sched_getaffinity(0))}
    project.tests(COUNT).run("-n", value, preexec_fn=lambda: os.sched_setaffinity(0, one_cpu))
    assert project.notes("count") == [str(count)]


def test_auto_follows_xdists_variable_and_limit(project):
    project.env["PYTEST_XDIST_AUTO_NUM_WORKERS"] = "7"
    project.tests(COUNT).run("-nauto")
    project.run("-nauto", "--maxprocesses=3")
    project.conftest("def pytest_xdist_auto_num_workers(config): return 6").run("-nauto")
    assert project.notes("count") == ["7", "3", "6"]


def test_zero_runs_in_process_unless_a_timeout_is_set(project):
    project.tests(COUNT).run("-n0").expect("1 passed")
    project.run("-n0", "--timeout=30").expect("1 passed")
    assert project.notes("count") == [None, "1"]


@pytest.mark.quick
def test_zero_honours_a_timeout_marker(project):
    project.tests("@pytest.mark.timeout(0.3)\ndef test_hang(): hang()\ndef test_next(): pass")
    result = project.run("-n0").expect("1 failed, 1 passed", "Timeout")
    assert result.out.count("collected 2 items") == 1


@pytest.mark.parametrize("plugins", [[], ["timeout"]])
@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("pytest.ini", "[pytest]\ntimeout = 0.3"),
        ("pytest.ini", '[pytest]\r\ntimeout = "0.3"  # seconds\r\n'),
        ("tox.ini", "[pytest]\ntimeout: 0.3 ; seconds"),
        ("setup.cfg", "[tool:pytest]\ntimeout =\n  0.3"),
        ("pyproject.toml", "[tool.pytest.ini_options]\ntimeout = 0.3"),
        *[
            case
            for value in ("0.3", '"0.3"')
            for case in (
                ("pyproject.toml", f"[tool.pytest]\ntimeout = {value}"),
                ("pytest.toml", f"[pytest]\ntimeout = {value}"),
            )
            if pytest.version_tuple >= (9,)
        ],
    ],
)
def test_the_timeout_key_works_in_every_config_file(project, name, text, plugins):
    (project.path / "pytest.ini").unlink()
    project.plugins += plugins
    project.write(name, text).tests("def test_hang(): hang()")
    project.run("--strict-config").expect("1 failed", "exceeded 0.3s")


def test_marker_beats_flag_beats_variable_beats_key(project):
    project.write("pytest.ini", "[pytest]\ntimeout = 0.1").tests("""
        def test_plain(): hang()
        @pytest.mark.timeout(timeout=0.4, method="thread")
        def test_marked(): hang()
        @pytest.mark.timeout(0)
        def test_unlimited(): time.sleep(0.6)
    """)
    project.env["PYTEST_TIMEOUT"] = "0.2"
    project.run("-n3").expect("2 failed, 1 passed", "exceeded 0.2s", "exceeded 0.4s")
    project.run("-n3", "--timeout=0.3").expect("2 failed, 1 passed", "exceeded 0.3s")
    project.run("--timeout=1e300", "-k", "unlimited").expect("1 passed, 2 deselected")


@pytest.mark.quick
def test_own_settings_have_ini_keys(project):
    project.write(
        "pytest.ini",
        """
        [pytest]
        addopts = --warden
        warden_numprocesses = 2
        warden_work_stealing = true
        warden_history_db = kept/here.db
        """,
    ).tests("def test_a(): pass\ndef test_b(): pass")
    project.plain().expect("2 passed", "2 worker(s) (work-stealing scheduling)")
    assert (project.path / "kept/here.db").exists()


def test_a_conftests_flag_may_have_the_name_of_one_that_is_only_refused(project):
    project.conftest("def pytest_addoption(parser): parser.addoption('--ramp')")
    project.tests("def test_a(): pass").run().expect("1 passed")


def test_a_switch_that_is_off_loads_no_feature(project):
    project.tests(
        "def test_a(request): assert not request.config.pluginmanager.has_plugin('warden-watch')"
    )
    project.run("-owarden_watch=false").expect("1 passed")
