"""The user's arguments, settings and files."""

import re

import pytest

NOTE_WHO_RUNS = """
    def test_it(request):
        note("runs", ["PYTEST_WARDEN_WORKER" in os.environ, hasattr(request.config, "workerinput")])
"""


@pytest.mark.parametrize("plugins", [[], ["xdist", "timeout"]], ids=["alone", "with xdist"])
@pytest.mark.parametrize(
    ("addopts", "args"),
    [
        ("", ["-n", "3", "--timeout=30", "--warden"]),
        ("--warden -n3 --dist=loadfile --timeout=30", []),
        ("-n 50%", ["--numprocesses=3", "--", "test_it.py"]),
    ],
)
def test_the_plain_run_is_plain_and_serial(project, check, plugins, addopts, args):
    project.plugins += plugins
    project.write("pytest.ini", f"[pytest]\naddopts = {addopts}").tests(NOTE_WHO_RUNS)
    result = check(*args)
    assert (result.code, project.notes("runs")) == (0, [[True, True], [False, False]])
    assert "with 3 workers" in result.out


def test_the_worker_count_is_the_ini_key_or_at_least_two(project, check):
    project.tests("def test_it(): pass")
    assert int(re.search(r"with (\d+) workers", check().out)[1]) >= 2
    project.write("pytest.ini", "[pytest]\nwarden_numprocesses = 11")
    assert "with 11 workers" in check().out


def test_stopping_at_the_first_failure_is_turned_off(project, check):
    project.tests("@pytest.mark.parametrize('n', range(6))\ndef test_it(n): assert False")
    result = check("-x")
    assert result.code == 0
    assert "6 tests" in result.out


def test_the_cache_the_history_and_the_junit_file_are_read_and_left_alone(project, check):
    project.tests("""
        def test_passes(): pass
        def test_mended(): assert noted("mended")
    """)
    project.run("-n2").expect("1 failed, 1 passed")
    project.note("mended")

    def state():
        files = [*project.path.glob(".pytest_*/**/*"), project.junit_file]
        return {file: file.read_bytes() for file in files if file.is_file()}

    before = state()
    assert ": 1 test, exit code 0" in check("--lf", f"--junitxml={project.junit_file}").out
    assert ": 2 tests" in check("--lf", "--cache-clear").out
    assert state() == before


def test_without_the_cache_plugin(project, check):
    project.tests("def test_it(): pass")
    assert check("-pno:cacheprovider", "-pno:junitxml", "--strict-config").code == 0


@pytest.mark.parametrize(
    ("files", "args", "text"),
    [
        ({}, ["--no-such-flag"], "--no-such-flag"),
        ({}, ["absent.py"], "absent.py"),
        ({}, ["-n", "many"], "'many'"),
        ({}, ["--no-warden"], "cannot do so with --no-warden"),
        ({}, ["--warden-watch"], "cannot do so with --warden-watch"),
        ({}, ["--warden-shard=1/2"], "cannot do so with --warden-shard"),
        ({}, ["-k", "nothing"], "nothing to compare"),
        ({}, ["--collect-only"], "ran no test"),
        ({"conftest.py": "import absent_module"}, [], "absent_module"),
        ({"conftest.py": "def pytest_configure(): 1 / 0"}, [], "ZeroDivisionError"),
        ({"conftest.py": "os._exit(0)"}, [], "ran no test"),
        ({"test_broken.py": "import absent_module"}, [], "nothing to compare"),
    ],
)
def test_a_run_that_cannot_start_is_an_error(project, check, files, args, text):
    project.tests("def test_it(): pass")
    for name, source in files.items():
        project.write(name, source)
    result = check(*args)
    assert result.code == pytest.ExitCode.USAGE_ERROR
    assert "pytest-warden: error: " in result.out
    assert text in result.out


def test_a_pytest_that_does_not_load_warden_is_an_error(project, check):
    project.tests("def test_it(): pass").plugins.clear()
    result = check()
    assert result.code == pytest.ExitCode.USAGE_ERROR
    assert "pass -p warden" in result.out
