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

    def quit(self, code):
        self.run.process.send_signal(signal.SIGINT)
        assert self.run.wait().code == code


@pytest.fixture
def project(project, start_method):
    return project.write(".gitignore", "*.notes\nignored.py\n")


@pytest.fixture
def installed(project, tmp_path):
    """A folder of installed packages, whose .pth files Python reads as it starts."""
    folder = tmp_path / "site-packages"
    folder.mkdir()
    (folder / "sitecustomize.py").write_text(f"import site; site.addsitedir({str(folder)!r})")
    project.env["PYTHONPATH"] += os.pathsep + str(folder)
    return folder


def started(output):
    return re.findall(r"-> (\S+) STARTED", output)


@pytest.mark.quick
@pytest.mark.interpreter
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


def test_a_pass_in_another_order_is_checked_in_pytests_order(project):
    project.tests("""
        def test_a(): os.environ["LEFT"] = "1"
        def test_b(): assert "LEFT" not in os.environ
    """)
    watching = Watching(project)
    assert "1 failed, 1 passed" in watching.next_run()
    first, second = watching.save("other.py", "").split("runs again in pytest's order")
    assert ("2 passed" in first, "1 failed, 1 passed" in second) == (True, True)
    watching.quit(code=1)


@pytest.mark.parametrize(
    ("flag", "second_file", "code"),
    [("--lf", "test_a.py", 1), ("--lf", "test_b.py", 1), ("--sw", "test_b.py", 2)],
)
def test_a_pass_of_a_narrowed_run_is_checked_with_every_test(project, flag, second_file, code):
    files = {
        "test_a.py": "import app\ndef test_a(): assert app.VALUE == 1\n",
        "test_b.py": "import app\n",
    }
    files[second_file] += "def test_b(): assert app.VALUE == 2"
    for name, text in files.items():
        project.write(name, text)
    watching = Watching(project.write("app.py", "VALUE = 1"), flag)
    assert "1 failed, 1 passed" in watching.next_run()
    first, second = watching.save("app.py", "VALUE = 2").split("left tests out")
    assert ("1 passed" in first, "1 failed" in second) == (True, True)
    watching.quit(code)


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


@pytest.mark.needs("plugins")
def test_folders_that_warden_and_coverage_list_are_not_the_projects_inputs(project):
    project.tests("def test_a(): pass\ndef test_b(): pass")
    watching = Watching(project, "-n2", "--poolwatch-html=r.html", "-ppytest_cov", "--cov=.")
    assert " changed" not in watching.next_run()
    watching.quit(code=0)


def test_installing_upgrading_and_mending_a_package_each_start_a_run(project, installed):
    project.write("../library/late/__init__.py", "VALUE = = 1")
    watching = Watching(project.tests("def test_a(): import late; assert late.VALUE == 1"))
    assert "No module named 'late'" in watching.next_run()
    editable = str(project.path.parent / "library")
    assert "SyntaxError" in watching.save(installed / "late.pth", editable)
    assert "1 passed" in watching.save("../library/late/__init__.py", "VALUE = 1")
    assert "assert 22 == 1" in watching.save(installed / "late.py", "VALUE = 22")
    assert "assert 333 == 1" in watching.save(installed / "late.py", "VALUE = 333")
    watching.quit(code=1)


def test_a_missing_import_of_a_submodule_fails_as_in_a_new_pytest(project, installed):
    project.write(installed / "package/__init__.py", "").write(installed / "package/sub.py", "")
    watching = Watching(project.tests("import package.sub\ndef test_a(): package.sub"))
    assert "1 passed" in watching.next_run()
    for _ in range(2):
        assert "1 failed" in watching.save(
            "test_it.py", "import package\ndef test_a(): package.sub"
        )
    watching.quit(code=1)


def test_data_that_is_saved_during_a_run_or_ignored_by_git_starts_a_run(project):
    project.write("../data.txt", "hang").write(".gitignore", "*.notes\ncases/")
    project.write("cases/1.txt", "").tests("""
        @pytest.mark.parametrize("case", sorted(pathlib.Path("cases").glob("*.txt")), ids=str)
        def test_a(case):
            if pathlib.Path("../data.txt").read_text() == "hang": note("in"); hang()
            assert not case.read_text()
    """)
    watching = Watching(project)
    project.wait_for("in")
    assert "1 passed" in watching.save("../data.txt", "go")
    assert "2 passed" in watching.save("cases/2.txt", "")
    assert "1 failed, 1 passed" in watching.save("cases/1.txt", "wrong")
    watching.quit(code=1)


def test_what_a_subprocess_writes_starts_no_loop(project):
    project.write("version.py", "").tests("""
        def test_output():
            subprocess.run("date +%N > out.txt", shell=True); open("out.txt").close()
        def test_code():
            import version
            subprocess.run("echo BUILT = 1$(date +%N) > version.py", shell=True)
    """)
    watching = Watching(project)
    assert "version.py changed at the same point again" in watching.next_run()
    output = watching.save("other.py", "")
    assert ("2 passed" in output, output.count(" changed")) == (True, 1)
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
