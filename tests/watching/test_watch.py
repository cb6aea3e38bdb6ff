import os
import re
import signal

import pytest
from harness import wait_until

IDLE = "(Ctrl-C to quit)\n"


class Watching:
    """A running `pytest --warden-watch`."""

    def __init__(self, project, *args):
        self.project, self.run = project, project.start("--warden-watch", *args)
        self._runs = 0

    def next_run(self):
        """The output since the host was last idle."""
        self._runs += 1
        while self.run.so_far.count(IDLE) < self._runs:
            self.run.read_more()
        return self.run.so_far.split(IDLE)[self._runs - 1]

    def save(self, name, text):
        self.project.write(name, text)
        return self.next_run()

    def until_warm(self, probe="test_it.py"):
        """Saves until a run says that its package was imported by another process."""
        while True:
            self.project.forget_notes()
            (self.project.path / probe).write_bytes(
                (self.project.path / probe).read_bytes() + b"\n"
            )
            self.next_run()
            if not self.project.notes("imported"):
                return

    def quit(self, code):
        self.run.process.send_signal(signal.SIGINT)
        assert self.run.wait().code == code


@pytest.fixture
def project(project):
    return project.write(".gitignore", "*.notes\nignored.py\n")


@pytest.fixture
def installed(project, tmp_path):
    """A package in a folder of installed ones. It notes each time that it is imported."""
    folder = tmp_path / "site-packages"
    folder.mkdir()
    project.env["PYTHONPATH"] += os.pathsep + str(folder)

    def install(text, name="heavy"):
        write = f"with open({str(project.path / 'imported.notes')!r}, 'a') as f: f.write('1\\n')\n"
        (folder / f"{name}.py").write_text(f"import os\n{write}{text}\n")

    return install


def started(output):
    return re.findall(r"-> (\S+) STARTED", output)


@pytest.mark.quick
def test_failures_and_saved_files_come_first(project):
    for name in "abc":
        project.write(
            f"test_{name}.py", f"def test_1(): pass\ndef test_2(): assert {name!r} != 'c'"
        )
    watching = Watching(project)
    assert "1 failed, 5 passed" in watching.next_run()
    output = watching.save("test_b.py", "def test_1(): pass")
    assert "warden: test_b.py changed" in output
    assert started(output)[:3] == ["test_c.py::test_2", "test_b.py::test_1", "test_a.py::test_1"]
    assert "1 failed, 4 passed" in output
    watching.quit(code=1)


@pytest.mark.start_methods("fork", "spawn")
def test_every_kind_of_edit_takes_effect(project):
    project.write("app.py", "VALUE = 1").tests("import app\ndef test_a(): assert app.VALUE == 1")
    watching = Watching(project)
    assert "1 passed" in watching.next_run()
    stamp = os.stat(project.path / "app.py")
    # To Python's bytecode cache, a file of the same size and second is the same file.
    (project.path / ".app.py.new").write_text("VALUE = 2")
    os.utime(project.path / ".app.py.new", ns=(stamp.st_atime_ns, stamp.st_mtime_ns))
    os.replace(project.path / ".app.py.new", project.path / "app.py")
    assert "assert 2 == 1" in watching.next_run()
    assert "SyntaxError" in watching.save("app.py", "VALUE = = 1")
    assert "1 passed" in watching.save("app.py", "VALUE = 1")
    assert "2 passed" in watching.save("deep/er/test_new.py", "def test_b(): pass")
    assert "while loading conftest" in watching.save("conftest.py", "def broken(")
    assert "2 skipped" in watching.save("conftest.py", "def pytest_runtest_setup(): pytest.skip()")
    assert "1 deselected" in watching.save("pytest.ini", "[pytest]\naddopts = -k test_b")
    (project.path / "deep/er/test_new.py").unlink()
    assert "collected 1 item / 1 deselected" in watching.next_run()
    watching.quit(code=5)


def test_a_save_cancels_the_run_and_its_fixtures_are_torn_down(project):
    project.tests("""
        @pytest.fixture
        def server():
            yield sleeper()
            note("down")
        def test_a(server): note("in"); hang()
    """)
    watching = Watching(project, "-Wignore")
    project.wait_for("in")
    output = watching.save("test_it.py", "def test_a(): pass")
    assert "Interrupted: test_it.py changed" in output
    assert ("1 passed" in output, project.notes("down")) == (True, [True])
    watching.quit(code=0)


def test_what_tests_and_editors_write_starts_no_run(project):
    project.write("data.txt", "1").tests("""
        def test_a():
            note("runs", open("data.txt").read())
            open("out.log", "w").write(str(time.time()))
            open("scratch.py", "w").close(); time.sleep(0.2); os.remove("scratch.py")
    """)
    watching = Watching(project, "--junitxml=junit.xml")
    watching.next_run()
    for name in ("ignored.py", ".test_it.py.swp", "test_it.py~", ".git/index"):
        project.write(name, "")
    # Only a wait can show that nothing happens.
    with pytest.raises(AssertionError):
        wait_until(lambda: len(project.notes("runs")) > 1, timeout=1.5)
    assert "data.txt changed" in watching.save("data.txt", "2")
    assert project.notes("runs") == ["1", "2"]
    watching.quit(code=0)


def test_installed_packages_stay_imported_until_they_change(project, installed):
    installed("VALUE = 1")
    project.tests("import heavy\ndef test_a(): assert heavy.VALUE == 1")
    watching = Watching(project)
    watching.next_run()
    watching.until_warm()
    installed("VALUE = 22")
    assert "assert 22 == 1" in watching.save("other.py", "")
    watching.until_warm()
    assert "assert 3 == 1" in watching.save("heavy.py", "VALUE = 3")
    watching.quit(code=1)


def test_a_module_named_like_a_test_keeps_its_package_cold_only_if_collected(project, installed):
    site = project.path.parent / "site-packages"
    (site / "_rank_test.py").write_text("")
    installed("import _rank_test")
    (site / "suite").mkdir()
    (site / "suite/__init__.py").write_text("from . import checks")
    (site / "suite/checks.py").write_text("def test_b(): assert 1 + 1 == 3")
    project.tests("import heavy\ndef test_a(): pass")
    project.write("pytest.ini", "[pytest]\npython_files = test_*.py *_test.py checks.py")
    watching = Watching(project, "test_it.py", "--pyargs", "suite")
    watching.next_run()
    watching.until_warm()
    assert "assert (1 + 1) == 3" in watching.save("other.py", "")
    watching.quit(code=1)


def test_a_package_is_imported_afresh_once_the_project_prepares_for_it(project, installed):
    installed("MODE = os.environ.get('MODE')")
    project.tests("import heavy\ndef test_a(): pass")
    watching = Watching(project)
    watching.next_run()
    watching.until_warm()
    project.write(".vendor/heavy.py", "MODE = 'vendored'")
    vendored = "sys.path.insert(0, '.vendor'); import heavy\ndef test_a(): assert heavy.MODE"
    assert "1 passed" in watching.save("test_it.py", vendored).rpartition("session starts")[2]
    watching.save("test_it.py", "import heavy\ndef test_a(): pass")
    watching.until_warm()
    for mode in ("one", "two"):
        test = f"os.environ['MODE'] = {mode!r}; import heavy\ndef test_a(): assert heavy.MODE == {mode!r}"
        assert "1 passed" in watching.save("test_it.py", test).rpartition("session starts")[2]
    watching.quit(code=0)


def test_a_package_that_warns_as_it_is_imported_is_left_cold(project, installed):
    installed("")
    (project.path.parent / "site-packages/noisy.py").write_text(
        "import warnings; warnings.warn('old')"
    )
    watching = Watching(project.tests("import noisy, heavy\ndef test_a(): pass"))
    watching.next_run()
    watching.until_warm()
    assert "1 passed, 1 warning" in watching.save("other.py", "")
    watching.quit(code=0)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_no_process_outlives_the_host(project, number):
    watching = Watching(
        project.tests("def test_a(): sleeper(start_new_session=True); hang()"), "-Wignore"
    )
    project.wait_for("pids")
    watching.run.process.send_signal(number)
    code = watching.run.wait(survivors=number == signal.SIGKILL).code
    assert code == (-number if number == signal.SIGKILL else 2)
    wait_until(lambda: project.survivors() == [])


@pytest.mark.start_methods("fork", "spawn")
def test_code_that_the_run_writes_itself_starts_no_run(project):
    project.write("version.py", "").write(".env", "A=1")
    project.conftest("open('version.py', 'w').write(f'BUILT = {time.time()}')")
    project.tests(
        "def test_a(): open('.env', 'w').write('A=2'); time.sleep(0.3); open('.env', 'w').write('A=1')"
    )
    watching = Watching(project)
    assert "1 passed" in watching.next_run()
    output = watching.save("other.py", "")
    assert ("1 passed" in output, output.count(" changed")) == (True, 1)
    watching.quit(code=0)


def test_project_code_outside_the_rootdir_is_watched(project):
    project.write("../src/space/late.py", "VALUE = 1").write("../common/__init__.py", "VALUE = 1")
    (project.path / "common").symlink_to("../common")
    project.write("pytest.ini", "[pytest]\npythonpath = ../src")
    watching = Watching(
        project.tests(
            "def test_a(): import space.late, common; assert space.late.VALUE == common.VALUE"
        )
    )
    assert "1 passed" in watching.next_run()
    assert "assert 2 == 1" in watching.save("../src/space/late.py", "VALUE = 2")
    assert "1 passed" in watching.save("../common/__init__.py", "VALUE = 2")
    watching.quit(code=0)
