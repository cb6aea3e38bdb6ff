"""Functions for the tests *inside* a generated project.

`harness.Project` copies this file into each project, and `harness.IMPORTS` names what a generated
test file gets from it.

A *note* is a JSON value that is appended to a named file. Notes carry data and signals between the
processes of a run and the outer test, and they survive a process that is killed.
"""

import contextlib
import ctypes
import json
import os
import pathlib
import subprocess
import sys
import time

# A cluster's nodes run copies of the project, so NOTES points them all at the original.
_NOTES_FOLDER = pathlib.Path(os.environ.get("NOTES") or pathlib.Path(__file__).parent)


@contextlib.contextmanager
def _append_lock():
    """Windows appends by seeking and then writing, so two processes can overwrite each other."""
    if sys.platform != "win32":
        yield
        return
    import msvcrt

    with open(_NOTES_FOLDER / "notes.lock", "a") as file:
        while True:
            with contextlib.suppress(OSError):
                msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK, 1)
                break
            time.sleep(0.001)
        try:
            yield
        finally:
            msvcrt.locking(file.fileno(), msvcrt.LK_UNLCK, 1)


def note(name, value=True):
    """Append a value to the notes of that name. The outer test reads them with `Project.notes`."""
    with _append_lock(), open(_NOTES_FOLDER / f"{name}.notes", "a") as file:
        file.write(json.dumps(value) + "\n")


def noted(name):
    """Return the notes of that name so far, from any process."""
    path = _NOTES_FOLDER / f"{name}.notes"
    lines = path.read_text().split("\n")[:-1] if path.exists() else []
    return [json.loads(line) for line in lines]


def wait_for(name, count=1):
    """Block until there are `count` notes of that name."""
    while len(noted(name)) < count:
        time.sleep(0.01)


def worker():
    """Return "gw0", "gw1"... in a parallel run, "only" in a sole worker, None in the controller."""
    is_worker = os.environ.get("PYTEST_WARDEN_WORKER")
    return os.environ.get("PYTEST_XDIST_WORKER") or (is_worker and "only")


def hang():
    """Hang in a way that a signal handler can interrupt."""
    time.sleep(3600)


def hang_holding_the_gil():
    """Hang in C code, where no Python code can run, so that only a kill ends the hang."""
    if sys.platform == "win32":
        ctypes.PyDLL("kernel32").Sleep(3_600_000)
    mutex = ctypes.create_string_buffer(64)
    ctypes.PyDLL(None).pthread_mutex_lock(mutex)
    ctypes.PyDLL(None).pthread_mutex_lock(mutex)


def sleeper(label="sleeper", **popen_options):
    """Start a child process that sleeps for an hour, and add its id to the notes "pids"."""
    command = [sys.executable, "-c", "import time; time.sleep(3600)", label]
    child = subprocess.Popen(command, **popen_options)
    note("pids", child.pid)
    return child
