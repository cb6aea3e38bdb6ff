"""A worker sees what a test sees under plain pytest, and xdist's identity besides."""

import sys
from pathlib import Path

import pytest
from harness import Run

SURROUNDINGS = """
    def test_surroundings(pytestconfig, tmp_path):
        get = pytestconfig.getoption
        options = [get("colour"), get("maxfail"), get("markexpr"), pytestconfig.getini("xfail_strict")]
        note("seen", [os.getcwd(), sys.path, options, sys.flags.dev_mode, os.getenv("PYTHONHASHSEED")])
    @pytest.mark.slow
    def test_slow(): pass
    def test_warns():
        import warnings
        warnings.warn("an error under -W")
"""


@pytest.mark.start_methods("auto", "fork", "spawn")
@pytest.mark.parametrize("launcher", ["script", "module", "main"])
def test_options_folder_and_path_are_unchanged(project, launcher):
    project.write("pytest.ini", "[pytest]\naddopts = -m slow\nmarkers = slow\npythonpath = lib")
    project.conftest('def pytest_addoption(parser): parser.addoption("--colour")')
    project.write("sub/test_it.py", SURROUNDINGS)
    project.write("main.py", "import sys, pytest\nsys.exit(pytest.main(sys.argv[1:]))")
    project.env["PYTEST_ADDOPTS"] = "--maxfail=7"
    command = {
        "script": [str(Path(sys.executable).with_name("pytest"))],
        "module": [sys.executable, "-X", "dev", "-m", "pytest"],
        "main": [sys.executable, str(project.path / "main.py")],
    }[launcher]
    args = ["--colour=red", "-m", "not slow", "-o", "xfail_strict=1", "-W", "error::UserWarning"]
    for warden in (False, True):
        run = Run(
            project, command + project.arguments(*args, warden=warden), cwd=project.path / "sub"
        )
        run.wait().expect("1 failed, 1 passed, 1 deselected")
    plain, supervised = project.notes("seen")
    assert supervised == plain


@pytest.mark.start_methods("fork", "spawn")
def test_doctests_pyargs_plugins_and_argument_files(project):
    project.write("package/__init__.py", '"""\n>>> 1 + 1\n2\n"""')
    project.write("package/test_in.py", "def test_fixture(answer): assert answer == 42")
    project.write("extra.py", "import pytest\n@pytest.fixture\ndef answer(): return 42")
    project.write("arguments", "--pyargs\npackage\n")
    listed = ["@arguments"] if pytest.version_tuple >= (8, 2) else ["--pyargs", "package"]
    project.same_as_plain("--doctest-modules", "-p", "extra", *listed).expect("2 passed")


@pytest.mark.quick
@pytest.mark.start_methods("fork", "spawn")
def test_identity_and_temporary_folders(project):
    project.tests("""
        @pytest.mark.parametrize("n", range(2))
        def test_identity(n, worker_id, testrun_uid, pytestconfig, tmp_path):
            given, env = pytestconfig.workerinput, os.environ
            assert worker_id == given["workerid"] == env["PYTEST_XDIST_WORKER"]
            assert testrun_uid == env["PYTEST_XDIST_TESTRUNUID"]
            assert (given["workercount"], env["PYTEST_XDIST_WORKER_COUNT"]) == (2, "2")
            assert env["PYTEST_WARDEN_WORKER"] == "1"
            note("seen", [worker_id, str(tmp_path.parent), testrun_uid, hash("a")])
    """)
    base = project.path / "base"
    project.run("-n2", f"--basetemp={base}").expect("2 passed")
    first, second = sorted(project.notes("seen"))
    assert first[:2] == ["gw0", str(base / "popen-gw0")]
    assert second == ["gw1", str(base / "popen-gw1"), *first[2:]]


@pytest.mark.start_methods("auto", "fork", "spawn")
def test_the_users_hash_seed_is_kept(project):
    project.env["PYTHONHASHSEED"] = "7"
    project.tests('def test_seed(): note("seen", [hash("a"), os.environ["PYTHONHASHSEED"]])')
    project.same_as_plain()
    assert project.python("-c", "print(hash('a'))").out.strip() == str(project.notes("seen")[0][0])


@pytest.mark.start_methods("auto", "fork", "spawn")
def test_what_the_controllers_hooks_set_reaches_the_workers(project):
    project.conftest("""
        def pytest_configure(config):
            if not hasattr(config, "workerinput"):
                os.environ["SERVER"] = "localhost"
        @pytest.hookimpl(optionalhook=True)
        def pytest_configure_node(node):
            node.workerinput["database"] = "db-" + node.gateway.id
    """).tests("""
        @pytest.mark.parametrize("n", range(2))
        def test_given(n, pytestconfig):
            note("seen", [os.environ["SERVER"], pytestconfig.workerinput["database"]])
    """)
    project.run("-n2").expect("2 passed")
    assert sorted(project.notes("seen")) == [["localhost", "db-gw0"], ["localhost", "db-gw1"]]


@pytest.mark.start_methods("auto", "fork", "spawn")
def test_a_conftest_that_rebuilds_a_folder_never_races_the_controller(project):
    project.conftest("""
        import shutil
        shutil.rmtree("build", ignore_errors=True)
        time.sleep(0.3)
        os.mkdir("build")
    """).tests("def test_built(): assert os.path.isdir('build')")
    project.run().expect("1 passed")


def test_pytest_main_passes_plugin_objects_and_returns_once(project):
    project.tests("def test_fixture(answer): assert answer == 42\ndef test_other(): pass")
    project.write(
        "main.py",
        """
        import atexit, sys, pytest
        class Plugin:
            @pytest.fixture
            def answer(self): return 42
        atexit.register(print, "clean-up")
        for _ in range(2):
            print("returned", int(pytest.main(sys.argv[1:], plugins=[Plugin()])))
        """,
    )
    out = project.python("main.py", *project.arguments("-n2")).expect("2 passed").out
    assert (out.count("returned 0"), out.count("clean-up")) == (2, 1)
    out = project.python("main.py", *project.arguments("--warden-start=spawn")).out
    assert "cannot pass the plugin object" in out


@pytest.mark.start_methods("fork", "spawn")
def test_a_test_can_run_pytest_itself(project):
    project.plugins.append("pytester")
    project.tests("""
        @pytest.mark.parametrize("args", [[], ["-pwarden"], ["-pwarden", "--warden"]])
        def test_nested(pytester, args):
            pytester.makepyfile("def test_inner(): pass")
            pytester.runpytest(*args).assert_outcomes(passed=1)
    """)
    project.run("-n2").expect("3 passed")


@pytest.mark.start_methods("auto", "fork", "spawn")
def test_what_python_does_at_exit_happens_in_every_worker(project):
    project.tests("""
        import atexit
        class Finalised:
            def __del__(self, write=os.write, fd=1): write(fd, b"finalised\\n")
        kept = []
        @pytest.mark.parametrize("n", range(2))
        def test_leaves_work_for_the_exit(n):
            atexit.register(note, "exit")
            kept.extend([open(f"unflushed{n}", "w"), Finalised()])
            kept[0].write("text")
    """)
    assert project.run("-n2", "-s").expect("2 passed").out.count("finalised") == 2
    assert project.notes("exit") == [True, True]
    assert [file.read_text() for file in project.path.glob("unflushed*")] == ["text", "text"]
