"""Each answer of `pytest-warden explain`, and that its steps leave nothing behind."""

import shlex
import signal
import socket
import sys

import pytest
from harness import Run, wait_until

INNOCENT = """
    @pytest.mark.parametrize("n", range(20))
    def test_innocent(n): pass
"""


def causes(answer):
    return [tuple(leak.values()) for leak in answer["causes"]]


@pytest.mark.quick
@pytest.mark.interpreter
def test_a_polluter_its_leak_and_a_command_that_shows_it(project):
    project.write("lib.py", "SETTINGS = {'mode': 'safe'}\nCALLS = []")
    project.tests(f"""
    import lib
    def test_pollutes():
        lib.SETTINGS["mode"] = "fast"
        lib.CALLS.append(1)
    {INNOCENT}
    def test_victim(): assert lib.SETTINGS["mode"] == "safe"
    """)
    project.run().expect("1 failed, 21 passed")
    result = project.python("-m", "pytest_warden", "explain", "test_it.py::test_victim")
    assert result.code == 0
    assert "fails after this test:\n  test_it.py::test_pollutes\n" in result.out
    cause = "global: lib.SETTINGS['mode']\n    before: 'safe'\n    after:  'fast'\n"
    assert (
        result.out.index(cause)
        < result.out.index("Also left changed")
        < result.out.index("lib.CALLS")
    )
    command = shlex.split(result.out.partition("To see it: ")[2])
    project.python(*command[1:]).expect("1 failed, 1 passed")


def test_each_kind_of_leak_is_named(project, explain):
    project.write(
        "lib.py",
        "import functools\nclass Client:\n    def get(self): pass\n@functools.cache\ndef mode(): return os.getenv('M')\nimport os",
    )
    project.write("data.txt", "old").write("sub/keep", "").tests("""
        import lib, logging
        from unittest import mock
        @pytest.fixture(scope="session")
        def shared(): return []
        def test_pollutes(shared):
            os.environ["API_TOKEN"] = "hunter2-hunter2"
            lib.Client.get = mock.Mock()
            logging.getLogger("shop").setLevel("ERROR")
            threading.Thread(target=hang, name="poller", daemon=True).start()
            pathlib.Path("data.txt").write_text("new")
            shared.append(1)
            lib.mode()
            os.chdir("sub")
        def test_victim(shared):
            assert not (shared and os.getcwd().endswith("sub"))
    """)
    answer = explain("test_victim")
    assert (answer["verdict"], answer["tests"]) == ("fails_after", ["test_pollutes"])
    leaks = {
        (it["kind"], it["name"]): (it["before"], it["after"])
        for it in answer["causes"] + answer["other_changes"]
    }
    assert leaks["variable", "$API_TOKEN"] == ("absent", "***")
    assert leaks["logger", "logging.getLogger('shop').level"] == ("0", "40")
    assert leaks["thread", "the thread 'poller'"] == ("absent", "running")
    assert leaks["file", "data.txt"] == ("b'old'", "b'new'")
    assert leaks["fixture", "shared"] == ("[]", "[1]")
    assert leaks["cache", "the number of results in lib.mode"] == ("0", "1")
    assert leaks["attribute", "lib.Client.get"][1].startswith("<Mock")
    assert leaks["working folder", "the working folder"][1].endswith("sub'")
    assert len(answer["causes"]) == 1
    assert "hunter2" not in str(answer)
    assert (project.path / "data.txt").read_text() == "old"


def test_two_polluters_of_which_one_leaves_a_file_where_forks_are_unsafe(project, explain):
    project.conftest("threading.Thread(target=hang, daemon=True).start()")
    project.tests("""
        def test_file(): pathlib.Path("left").touch()
        def test_crashes(): os._exit(1)
        def test_variable(): os.environ["LEFT"] = "1"
        def test_victim(): assert not (os.path.exists("left") and os.getenv("LEFT"))
    """)
    answer = explain("test_victim")
    assert answer["tests"] == ["test_file", "test_variable"]
    assert answer["notes"] == ["test_it.py::test_crashes crashed or hung, and was left out"]
    assert not (project.path / "left").exists()


def test_alone_needing_random_and_not_reproduced(project, explain):
    project.tests(f"""
    import random
    READY = []
    def test_broken(): assert 1 == 2
    def test_needy(): assert READY
    {INNOCENT}
    def test_prepares(): READY.append(1)
    def test_random(): assert random.random() < 0.5
    def test_sound(): pass
    """)
    broken, needy, random, sound = map(
        explain, ["test_broken", "test_needy", "test_random", "test_sound"]
    )
    assert (broken["verdict"], broken["message"]) == ("fails_alone", "assert 1 == 2")
    assert (needy["verdict"], needy["tests"]) == ("needs", ["test_prepares"])
    assert causes(needy) == [("global", "test_it.READY", "[]", "[1]")]
    assert (random["verdict"], random["tests"]) == ("fails_at_random", [])
    assert 0 < random["failures"] < random["runs"]
    assert (sound["verdict"], sound["code"]) == ("not_reproduced", 1)


@pytest.mark.parametrize(
    ("use", "lock"),
    [
        ("with socket.create_server(('127.0.0.1', PORT)): pass", "port-{port}"),
        ("os.mkdir('scratch'); os.rmdir('scratch')", "scratch"),
    ],
)
def test_a_collision_names_the_other_test_and_a_lock(project, explain, use, lock):
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
    project.tests(f"""
    import socket
    PORT = {port}
    def test_writes_its_own(tmp_path): (tmp_path / "a").touch()
    def test_rival():
        {use}
    def test_victim():
        {use}
    """)
    answer = explain("test_victim")
    assert (answer["verdict"], answer["tests"]) == ("fails_beside", ["test_rival"])
    assert answer["lock"] == lock.format(port=port)


def test_a_polluter_that_the_command_needs_the_whole_suite_for(project, explain, replay):
    project.write("test_imports.py", "os.environ['IMPORTED'] = '1'\ndef test_other(): pass")
    project.tests("""
        def test_pollutes(): os.environ["LEFT"] = "1"
        def test_victim(): assert not (os.getenv("LEFT") and os.getenv("IMPORTED"))
    """)
    project.run()
    command = shlex.split(explain("test_victim")["command"])
    assert command[:2] == ["pytest-warden", "replay"]
    replay(*command[2:]).expect("1 failed, 1 passed, 1 deselected")


def test_the_time_limit_and_an_interrupt_leave_no_process_or_file(project, explain):
    project.tests("""
        def test_hangs():
            pathlib.Path("left").touch()
            subprocess.Popen(["sleep", "3600"])
            hang()
    """)
    answer = explain("test_hangs", "--time-limit=3")
    assert (answer["verdict"], answer["code"]) == ("out_of_time", 1)
    assert not (project.path / "left").exists()

    run = Run(
        project,
        [
            sys.executable,
            "-m",
            "pytest_warden",
            "explain",
            "test_it.py::test_hangs",
            "--",
            "-pwarden",
        ],
    )
    wait_until((project.path / "left").exists)
    run.process.send_signal(signal.SIGINT)
    assert run.wait().code == pytest.ExitCode.INTERRUPTED
    assert not (project.path / "left").exists()


def test_an_unknown_test_is_a_usage_error(project):
    project.tests("def test_first(): pass").write("test_broken.py", "import missing")
    result = project.python(
        "-m", "pytest_warden", "explain", "test_it.py::test_frist", "--", "-pwarden"
    )
    assert result.code == pytest.ExitCode.USAGE_ERROR
    assert "the most similar is test_it.py::test_first" in result.out
    assert "test_broken.py: ModuleNotFoundError" in result.out


@pytest.mark.parametrize(
    "move",
    [
        "os.rename(RC, BAK); os.rename(BAK, RC)",
        "os.rename(RC, BAK)",
        "shutil.copy(RC, BAK); os.remove(RC)",
        "os.symlink(RC, 'link'); open('link', 'w').close()",
    ],
)
def test_a_file_outside_the_project_survives(project, explain, tmp_path_factory, move):
    rc = tmp_path_factory.mktemp("home") / "rc"
    rc.write_text("mine")
    project.tests(f"""
    import shutil
    RC = {str(rc)!r}; BAK = RC + ".bak"
    def test_victim(): {move}; assert False
    """)
    assert explain("test_victim")["verdict"] == "fails_alone"
    assert {file.name: file.read_text() for file in rc.parent.iterdir()} == {"rc": "mine"}


@pytest.mark.parametrize(
    ("size", "move"),
    [
        (300 << 20, "os.rename('data', 'new/data')"),
        (
            4,
            "subprocess.run([sys.executable, '-c', 'import os; os.rename(\"data\", \"new/data\")'])",
        ),
    ],
)
def test_a_moved_file_without_a_copy_is_not_removed(project, explain, size, move):
    with open(project.path / "data", "wb") as file:
        file.truncate(size)
    project.tests(f"""
    import subprocess, sys
    def test_victim(): os.mkdir("new"); {move}; assert False
    """)
    assert any("cannot be put back" in note for note in explain("test_victim")["notes"])
    assert (project.path / "new/data").stat().st_size == size


def test_what_the_victims_session_fixture_sets_is_no_leak(project, explain):
    project.tests("""
    @pytest.fixture(scope="session")
    def app():
        os.environ["APP"] = "1"
        yield
        del os.environ["APP"]
    SEEN = []
    def test_pollutes(app): SEEN.append(1)
    def test_victim(app): assert not SEEN
    """)
    answer = explain("test_victim")
    assert answer["message"] == "assert not [1]"
    assert [leak["name"] for leak in answer["causes"]] == ["test_it.SEEN"]
    assert {leak["kind"] for leak in answer["other_changes"]} <= {"cache", "import"}


@pytest.mark.parametrize(
    ("name", "mark"), [("worker_id", "[]"), ("'db'", "pytest.mark.warden_lock('db')")]
)
def test_tests_that_a_real_run_keeps_apart_do_not_collide(project, explain, name, mark):
    project.tests(f"""
    pytestmark = {mark}
    @pytest.fixture
    def database(worker_id):
        with open({name}, "x"):
            yield
        os.remove({name})
    def test_other(database): pass
    def test_victim(database): pass
    """)
    assert explain("test_victim")["verdict"] == "not_reproduced"


def test_a_file_that_an_earlier_run_has_left_is_pointed_out(project, explain):
    project.tests("""
    def test_writes(): open("left", "w").close()
    def test_victim(): assert not os.path.exists("left")
    """)
    project.run("-n1").expect("1 failed, 1 passed")
    notes = explain("test_victim")["notes"]
    assert any(note.startswith("test_it.py::test_writes writes left.") for note in notes)
