"""What the kernel holds for a process, which a fork would share or lose."""

from __future__ import annotations

import contextlib
import os
import signal
import sys
import threading
import warnings
from collections.abc import Iterator
from pathlib import Path

from pytest_warden.runtime.files import descriptors

assert sys.platform == "linux"

_STATELESS = ("/dev/null", "/dev/zero", "/dev/random", "/dev/urandom", "/proc/loadavg")
_TIMERS = (signal.ITIMER_REAL, signal.ITIMER_VIRTUAL, signal.ITIMER_PROF)
# A fork does not need the allocator's background thread.
_HARMLESS_THREADS = ("jemalloc_bg_thd",)


class KernelState:
    """Finds threads, timers, children, files and mappings that make a fork unsafe.

    Create it before the project loads, so that what the worker itself holds is left out.
    """

    def __init__(self, own_folder: Path) -> None:
        self._own_folder = os.path.realpath(own_folder)
        self._files = set(descriptors().values())
        self._mappings = set(_shared_mappings())

    def find(self) -> Iterator[str]:
        """Describes each obstacle to forking."""
        for thread in threading.enumerate():
            if thread is not threading.main_thread():
                yield f"the thread {thread.name!r} is running"
        if any(signal.getitimer(timer)[0] for timer in _TIMERS) or _has_posix_timer():
            yield "a timer is running"
        with contextlib.suppress(ChildProcessError):
            os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
            yield "a child process is running"
        yield from self._descriptors()
        for _, name in set(_shared_mappings()) - self._mappings:
            yield f"memory is mapped as shared ({name})"
        for name in threads_that_outlive_a_fork():
            yield f"the native thread {name!r} is running"

    def _descriptors(self) -> Iterator[str]:
        for fd in (fd for fd, file in descriptors().items() if file not in self._files):
            target = os.readlink(f"/proc/self/fd/{fd}")
            if "eventpoll" in target:
                yield "an event loop is open"
            elif target.startswith("socket:"):
                yield "a socket is open"
            elif not (target in _STATELESS or target.startswith(self._own_folder) or _is_log(fd)):
                yield f"{target} is open"


def _is_log(fd: int) -> bool:
    """Whether the file is append-only and unlocked, so forks share no position and no lock."""
    import fcntl

    flags = fcntl.fcntl(fd, fcntl.F_GETFL) & (os.O_APPEND | os.O_ACCMODE)
    is_locked = b"\nlock:" in Path(f"/proc/self/fdinfo/{fd}").read_bytes()
    return flags == os.O_APPEND | os.O_WRONLY and not is_locked


def _has_posix_timer() -> bool:
    # Not every kernel is built with this list.
    timers = Path("/proc/self/timers")
    return timers.exists() and bool(timers.read_bytes())


def settings() -> dict[str, object]:
    """The process settings that a fork inherits, and that a project may set for each worker."""
    status = Path("/proc/self/status").read_text(errors="replace").splitlines()
    return {
        "cwd": os.getcwd(),
        "affinity": sorted(os.sched_getaffinity(0)),
        "priority": os.getpriority(os.PRIO_PROCESS, 0),
        "limits": Path("/proc/self/limits").read_bytes(),
        "umask": [line for line in status if line.startswith("Umask")],
    }


def mappings() -> list[str]:
    return Path("/proc/self/maps").read_text(errors="replace").splitlines()


def _shared_mappings() -> Iterator[tuple[str, str]]:
    for line in mappings():
        if " rw-s " in line:
            yield line.partition(" ")[0], line.split(maxsplit=5)[-1]


def threads_that_outlive_a_fork() -> list[str]:
    """The names of the native threads that still run after a trial fork.

    A pool that is safe to fork, as OpenBLAS's is, stops its threads when the process forks.
    """

    def names() -> list[str]:
        found = []
        for task in Path("/proc/self/task").iterdir():
            with contextlib.suppress(OSError):
                if task.name != str(os.getpid()):
                    found.append((task / "comm").read_text(errors="replace").strip())
        return [name for name in found if name not in _HARMLESS_THREADS]

    if not names():
        return []
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)
        if (child := os.fork()) == 0:
            os._exit(0)
    # A fork handler may hang in the child.
    os.kill(child, signal.SIGKILL)
    os.waitpid(child, 0)
    return names()
