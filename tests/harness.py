"""Writes a small project, runs pytest on it as a user would, and checks that nothing survives."""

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

PATIENCE = 60
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
OFFLINE = [
    "--disable-background-networking",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]

# Every test file and conftest of a project can use these without importing them.
PRELUDE = "import os, signal, subprocess, sys, threading, time, pytest; from helpers import *\n"
HELPERS = '''
import contextlib, ctypes, json, os, pathlib, subprocess, sys, time

_HERE = pathlib.Path(os.environ.get("NOTES") or pathlib.Path(__file__).parent)

def _appending():
    """Windows appends by seeking and then writing, so two processes can overwrite each other."""
    if sys.platform != "win32":
        return contextlib.nullcontext()
    from pytest_warden._native import FileLock
    return FileLock(_HERE / "notes.lock")

def note(name, value=True):
    """Adds a value to the list that the outer test reads with Project.notes."""
    with _appending(), open(_HERE / f"{name}.notes", "a") as file:
        file.write(json.dumps(value) + "\\n")

def noted(name):
    path = _HERE / f"{name}.notes"
    return [json.loads(line) for line in path.read_text().split("\\n")[:-1]] if path.exists() else []

def wait_for(name, count=1):
    while len(noted(name)) < count:
        time.sleep(0.01)

def worker():
    """The worker's name in a parallel run, and None in the controller."""
    return os.environ.get("PYTEST_XDIST_WORKER") or (os.environ.get("PYTEST_WARDEN_WORKER") and "only")

def hang():
    time.sleep(3600)

def hang_holding_the_gil():
    if sys.platform == "win32":
        ctypes.PyDLL("kernel32").Sleep(3_600_000)
    mutex = ctypes.create_string_buffer(64)
    ctypes.PyDLL(None).pthread_mutex_lock(mutex)
    ctypes.PyDLL(None).pthread_mutex_lock(mutex)

def sleeper(label="sleeper", **options):
    child = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(3600)", label], **options)
    note("pids", child.pid)
    return child
'''


def adopt_orphans():
    """Whatever outlives a run then becomes a child of this process, where it cannot hide."""
    if sys.platform == "linux":
        pr_set_child_subreaper = 36
        assert ctypes.CDLL(None).prctl(pr_set_child_subreaper, 1, 0, 0, 0) == 0


def children(pid):
    tasks = Path(f"/proc/{pid}/task").glob("*/children")
    return [int(child) for task in tasks for child in task.read_text().split()]


def is_alive(pid):
    if sys.platform == "win32":
        synchronize, still_running = 0x100000, 0x102
        kernel = ctypes.WinDLL("kernel32")
        handle = kernel.OpenProcess(synchronize, False, pid)
        alive = bool(handle) and kernel.WaitForSingleObject(handle, 0) == still_running
        kernel.CloseHandle(handle)
        return alive
    state = subprocess.run(["ps", "-o", "state=", "-p", str(pid)], capture_output=True).stdout
    return state.strip()[:1] not in (b"", b"Z")


def wait_until(condition, patience=PATIENCE):
    deadline = time.monotonic() + patience
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.01)
    return value


@dataclasses.dataclass
class Result:
    code: int
    out: str
    junit_file: Path

    @property
    def counts(self):
        """The last line's figures, such as ``1 failed, 2 passed``."""
        lines = re.findall(r"^=* ?(\d+ \w.*?|no tests ran) in [\d.]+s", self.out, re.MULTILINE)
        assert lines, "there is no summary line"
        return lines[-1]

    @property
    def junit(self):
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
        if code is None:
            code = 1 if re.search(r"\d (failed|error)", counts) else 0
        assert (self.counts, self.code) == (counts, code)
        for text in texts:
            assert text in self.out
        return self


class Run:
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
        self._early = b""
        project.runs.append(self)

    @property
    def so_far(self):
        return self._early.decode(errors="replace")

    def read_more(self):
        assert select.select([self.process.stdout], [], [], PATIENCE)[0], self.so_far
        more = os.read(self.process.stdout.fileno(), 65536)
        assert more, self.so_far
        self._early += more

    def read_until(self, text):
        while text.encode() not in self._early:
            self.read_more()

    def wait(self, survivors=False):
        try:
            rest, _ = self.process.communicate(timeout=PATIENCE)
        except subprocess.TimeoutExpired as overdue:
            print(self.so_far, (overdue.output or b"").decode(errors="replace"))
            raise
        out = (self._early + (rest or b"")).decode(errors="replace").replace("\r\n", "\n")
        print(out[:20_000])
        if not survivors:
            assert self._project.survivors() == []
        return Result(self.process.returncode, out, self._project.junit_file)


class Project:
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
        self.write("helpers.py", HELPERS)

    def disown_children(self):
        """What this process has started so far is no run's survivor."""
        self._not_ours = set(children(os.getpid())) if sys.platform == "linux" else set()

    def write(self, name, text):
        file = self.path / name
        file.parent.mkdir(parents=True, exist_ok=True)
        prelude = PRELUDE if re.fullmatch(r"(test_.*|conftest)\.py", file.name) else ""
        file.write_text(prelude + textwrap.dedent(text).lstrip("\n"), encoding="utf-8")
        return self

    def tests(self, text):
        return self.write("test_it.py", text)

    def conftest(self, text):
        return self.write("conftest.py", text)

    def notes(self, name):
        file = self.path / f"{name}.notes"
        lines = file.read_text().split("\n")[:-1] if file.exists() else []
        return [json.loads(line) for line in lines]

    def wait_for(self, name, count=1):
        wait_until(lambda: len(self.notes(name)) >= count)
        return self.notes(name)

    def forget_notes(self):
        for file in self.path.glob("*.notes"):
            file.unlink()

    def arguments(self, *args, warden=True):
        plugins = [f"-p{name}" for name in self.plugins]
        ours = self.warden_args if warden else []
        return [*plugins, f"--junitxml={self.junit_file}", *ours, *map(str, args)]

    def start(self, *args, warden=True, **options):
        command = [sys.executable, "-m", "pytest", *self.arguments(*args, warden=warden)]
        return Run(self, command, **options)

    def run(self, *args, **options):
        return self.start(*args, **options).wait()

    def plain(self, *args, **options):
        return self.run(*args, warden=False, **options)

    def python(self, *args):
        return Run(self, [sys.executable, *args]).wait()

    def same_as_plain(self, *args, workers=2):
        """Runs without and with warden, and compares the counts, exit code and JUnit outcomes."""
        plain = self.plain(*args)
        expected = (plain.counts, plain.code, plain.cases)
        self.forget_notes()
        result = self.run(f"--numprocesses={workers}", *args)
        assert (result.counts, result.code, result.cases) == expected
        return result

    def survivors(self):
        if sys.platform != "linux":
            return [pid for pid in self.notes("pids") if is_alive(pid)]
        running = {run.process.pid for run in self.runs if run.process.returncode is None}
        orphans = set(children(os.getpid())) - self._not_ours - running
        return sorted(pid for pid in orphans if os.waitpid(pid, os.WNOHANG) == (0, 0))

    def clean_up(self):
        for run in self.runs:
            run.process.kill()
            run.process.wait()
        # On Linux these are unreaped children, so their ids are still their own.
        while sys.platform == "linux" and (pids := self.survivors()):
            for pid in pids:
                os.kill(pid, signal.SIGKILL)
                os.waitpid(pid, 0)
        self._temp.cleanup()
