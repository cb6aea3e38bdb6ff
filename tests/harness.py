"""Writes a small project, runs pytest on it as a user would, and checks that nothing survives.

A typical test takes the `project` fixture:

    def test_a_hang_fails(project):
        project.tests("def test_hangs(): note('began'); hang()")
        project.run("--timeout=1").expect("1 failed", "Timeout")
        assert project.notes("began") == [True]

`note` and `hang` come from helpers.py, through the line `IMPORTS` below.
"""

import ctypes
import dataclasses
import json
import os
import re
import select
import shutil
import signal
import subprocess
import sys
import tempfile
import textwrap
import time
from pathlib import Path
from xml.etree import ElementTree

# Seconds that a test waits for a run or a signal. Only a failing test waits this long.
WAIT_TIMEOUT = 60

# `Project.write` puts this line at the top of each test_*.py and conftest.py, to keep the generated
# tests short. So the text that a test passes in begins on line 2 of its file.
IMPORTS = (
    "import contextlib, ctypes, json, os, pathlib, signal, subprocess, sys, threading, time, pytest; "
    "from helpers import hang, hang_holding_the_gil, note, noted, sleeper, wait_for, worker\n"
)


def adopt_orphans():
    """Make this process the parent of whatever outlives a run, so that `survivors` finds it."""
    if sys.platform == "linux":
        pr_set_child_subreaper = 36
        assert ctypes.CDLL(None).prctl(pr_set_child_subreaper, 1, 0, 0, 0) == 0


def children(pid):
    """Return the ids of a process's children. Linux only."""
    tasks = Path(f"/proc/{pid}/task").glob("*/children")
    return [int(child) for task in tasks for child in task.read_text().split()]


def process_status(pid):
    """Return the fields of /proc/PID/stat after the name: the state, the parent's id, and so on."""
    return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()


def is_alive(pid):
    """Return whether a process exists and is not a zombie."""
    if sys.platform == "win32":
        synchronize, still_running = 0x100000, 0x102
        kernel = ctypes.WinDLL("kernel32")
        handle = kernel.OpenProcess(synchronize, False, pid)
        alive = bool(handle) and kernel.WaitForSingleObject(handle, 0) == still_running
        kernel.CloseHandle(handle)
        return alive
    if sys.platform == "linux":
        try:
            return process_status(pid)[0] != "Z"
        except (FileNotFoundError, ProcessLookupError):
            return False
    state = subprocess.run(["ps", "-o", "state=", "-p", str(pid)], capture_output=True).stdout
    return state.strip()[:1] not in (b"", b"Z")


def wait_until(condition, timeout=WAIT_TIMEOUT):
    """Poll `condition` until it returns a true value, and return that value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.01)
    return value


@dataclasses.dataclass
class Result:
    """A finished run: its exit code, its stdout and stderr as one text, and its JUnit file.

    All runs of a project write the same JUnit file, so read `junit` and `cases` before the next run.
    """

    code: int
    out: str
    junit_file: Path

    @property
    def counts(self):
        """The figures of pytest's last line, such as ``1 failed, 2 passed``."""
        lines = re.findall(r"^=* ?(\d+ \w.*?|no tests ran) in [\d.]+s", self.out, re.MULTILINE)
        assert lines, "there is no summary line"
        return lines[-1]

    @property
    def junit(self):
        """The JUnit file's <testsuite> element."""
        return ElementTree.parse(self.junit_file).getroot()[0]

    @property
    def cases(self):
        """Each JUnit test case's name and outcome, sorted."""
        outcomes = ("failure", "error", "skipped")
        return sorted(
            (case.get("name"), next((c.tag for c in case if c.tag in outcomes), "passed"))
            for case in self.junit.iter("testcase")
            if case.get("name")  # pytest writes an interrupted test without one.
        )

    def expect(self, counts, *texts, code=None):
        """Assert the counts, the exit code, and that each text is in the output.

        The exit code defaults to 1 if the counts have a failure or an error, and to 0 otherwise.
        """
        if code is None:
            code = 1 if re.search(r"\d (failed|error)", counts) else 0
        assert (self.counts, self.code) == (counts, code)
        for text in texts:
            assert text in self.out
        return self


class Run:
    """A command that is running in a project. Keyword arguments go to `subprocess.Popen`."""

    def __init__(self, project, command, **options):
        self._project = project
        self.process = subprocess.Popen(
            command,
            **{
                "cwd": project.path,
                "env": project.env,
                "stdin": subprocess.DEVNULL,
                "stdout": subprocess.PIPE,
                "stderr": subprocess.STDOUT,
                "start_new_session": True,
            }
            | options,
        )
        self._output = b""
        project.runs.append(self)

    @property
    def so_far(self):
        """The output that `read_more` and `read_until` have read."""
        return self._output.decode(errors="replace")

    def read_more(self, timeout=WAIT_TIMEOUT):
        """Wait for more output. Fail if the process ends first."""
        assert select.select([self.process.stdout], [], [], timeout)[0], self.so_far
        more = os.read(self.process.stdout.fileno(), 65536)
        assert more, self.so_far
        self._output += more

    def read_until(self, text, timeout=WAIT_TIMEOUT):
        """Wait until `text` is in the output."""
        while text.encode() not in self._output:
            self.read_more(timeout)

    def wait(self, survivors=False):
        """Wait for the exit. Fail if a process is left behind, unless `survivors` allows that."""
        try:
            rest, _ = self.process.communicate(timeout=WAIT_TIMEOUT)
        except subprocess.TimeoutExpired as overdue:
            print(self.so_far, (overdue.output or b"").decode(errors="replace"))
            raise
        out = (self._output + (rest or b"")).decode(errors="replace").replace("\r\n", "\n")
        print(out[:20_000])
        if not survivors:
            assert self._project.survivors() == []
        return Result(self.process.returncode, out, self._project.junit_file)


class Project:
    """A temporary folder with a pytest.ini and helpers.py, in which a test runs pytest.

    Before a run, a test may change `env`, `plugins` (no other plugin is loaded) and `warden_args`.
    The methods that write a file return the project, so that calls can be chained.
    """

    def __init__(self, path):
        self.path = path
        self.junit_file = path.parent / "junit.xml"
        self.plugins = ["warden"]
        self.warden_args = ["--warden"]
        self.runs = []
        # Not under `path`: programs put sockets here, whose paths must be short.
        self._temp = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        inherited = {k: v for k, v in os.environ.items() if not k.startswith(("PYTEST_", "PYTHON"))}
        self.env = inherited | {
            "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
            "PYTHONPATH": str(path),
            "COLUMNS": "200",
            "TMPDIR": self._temp.name,
        }
        self.env.pop("CI", None)
        self.disown_children()
        self.write("pytest.ini", "[pytest]\n")
        shutil.copy(Path(__file__).with_name("helpers.py"), path)

    def disown_children(self):
        """Exclude the processes that the outer test has started so far from `survivors`."""
        self._disowned = set(children(os.getpid())) if sys.platform == "linux" else set()

    def write(self, name, text):
        """Write a file, dedented. A test file or a conftest gets `IMPORTS` as its first line."""
        file = self.path / name
        file.parent.mkdir(parents=True, exist_ok=True)
        imports = IMPORTS if re.fullmatch(r"(test_.*|conftest)\.py", file.name) else ""
        file.write_text(imports + textwrap.dedent(text).lstrip("\n"), encoding="utf-8")
        return self

    def tests(self, text):
        """Write test_it.py."""
        return self.write("test_it.py", text)

    def conftest(self, text):
        """Write conftest.py."""
        return self.write("conftest.py", text)

    def notes(self, name):
        """Return the values that were passed to `note(name, value)`, oldest first."""
        file = self.path / f"{name}.notes"
        lines = file.read_text().split("\n")[:-1] if file.exists() else []
        return [json.loads(line) for line in lines]

    def note(self, name, value=True):
        """Add a note, such as one that a generated test is waiting for."""
        with open(self.path / f"{name}.notes", "a") as file:
            file.write(json.dumps(value) + "\n")
        return self

    def wait_for(self, name, count=1):
        """Wait until there are `count` notes of that name, and return the notes."""
        wait_until(lambda: len(self.notes(name)) >= count)
        return self.notes(name)

    def forget_notes(self):
        """Delete all notes."""
        for file in self.path.glob("*.notes"):
            file.unlink()

    def arguments(self, *args, warden=True):
        """Return pytest's arguments: the plugins, the JUnit file, warden's flags, and `args`."""
        plugins = [f"-p{name}" for name in self.plugins]
        ours = self.warden_args if warden else []
        return [*plugins, f"--junitxml={self.junit_file}", *ours, *map(str, args)]

    def start(self, *args, warden=True, **options):
        """Start `pytest --warden ARGS`, and return the `Run` without waiting for it."""
        command = [sys.executable, "-m", "pytest", *self.arguments(*args, warden=warden)]
        return Run(self, command, **options)

    def run(self, *args, **options):
        """Run `pytest --warden ARGS` to its end, and return the `Result`."""
        return self.start(*args, **options).wait()

    def plain(self, *args, **options):
        """Run `pytest ARGS` without --warden, and return the `Result`."""
        return self.run(*args, warden=False, **options)

    def python(self, *args):
        """Run `python ARGS`, and return the `Result`."""
        return Run(self, [sys.executable, *args]).wait()

    def same_as_plain(self, *args, workers=2):
        """Run without and with warden, and compare the counts, exit code and JUnit outcomes."""
        plain = self.plain(*args)
        expected = (plain.counts, plain.code, plain.cases)
        self.forget_notes()
        result = self.run(f"--numprocesses={workers}", *args)
        assert (result.counts, result.code, result.cases) == expected
        return result

    def survivors(self):
        """Return the ids of the live processes that finished runs have left behind."""
        if sys.platform != "linux":
            return [pid for pid in self.notes("pids") if is_alive(pid)]
        running = {run.process.pid for run in self.runs if run.process.returncode is None}
        orphans = set(children(os.getpid())) - self._disowned - running
        return sorted(pid for pid in orphans if os.waitpid(pid, os.WNOHANG) == (0, 0))

    def clean_up(self):
        """Kill every run and every survivor."""
        for run in self.runs:
            run.process.kill()
            run.process.wait()
        # On Linux these are unreaped children, so their ids are still their own.
        while sys.platform == "linux" and (pids := self.survivors()):
            for pid in pids:
                os.kill(pid, signal.SIGKILL)
                os.waitpid(pid, 0)
        self._temp.cleanup()
