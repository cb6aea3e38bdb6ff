"""What loading left alive in the first worker: forks would share it, or lose it. Linux only."""

from __future__ import annotations

import contextlib
import gc
import os
import signal
import sys
import threading
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest

from pytest_warden.private import capture, session
from pytest_warden.worker.evidence import descriptors

Place = tuple[str, int] | None
Leftover = tuple[str, Place]

_STATELESS = ("/dev/null", "/dev/zero", "/dev/random", "/dev/urandom", "/proc/loadavg")
# The allocator's helper is not needed in a fork.
_HARMLESS_THREADS = ("jemalloc_bg_thd",)


class Leftovers:
    def __init__(self, own_folder: Path) -> None:
        self._own_folder = os.path.realpath(own_folder)
        # Where things were made, noted as it happens so that the verdict can name the line.
        self.threads: dict[threading.Thread, Place] = {}
        self.paths: dict[Any, Leftover] = {}
        self.opened: dict[str, Place] = {}
        # A temporary name, with the globals of the module that asked for it.
        self.names: list[tuple[str, dict[str, Any], Place]] = []
        # Copies of the worker's name that were handed to code reading the whole environment.
        self.identities: list[tuple[str, Place]] = []
        self._files = set(descriptors().values())
        self._mappings = set(_shared_mappings())

    def find(self, config: pytest.Config) -> Leftover | None:
        if next(self._search(config), None) is None:
            return None
        # It may be garbage that nothing has collected yet.
        gc.collect()
        return next(self._search(config), None)

    def _search(self, config: pytest.Config) -> Iterator[Leftover]:
        for thread in threading.enumerate():
            if thread is not threading.main_thread():
                yield f"the thread {thread.name!r} is running", self.threads.get(thread)
        for path, (what, place) in self.paths.items():
            if os.path.lexists(path):
                yield f"{what} outlives the import", place
        for name, module, place in self.names:
            if any(isinstance(v, (str, Path)) and name in str(v) for v in list(module.values())):
                yield "a temporary name outlives the import", place
        unreferenced = (str(id(self)), None)
        for entry in self.identities:
            if sys.getrefcount(entry[0]) > sys.getrefcount(unreferenced[0]):
                yield "a copy of the environment holds PYTEST_XDIST_WORKER", entry[1]
        if session.base_temp_is_used(config):
            yield "tmp_path_factory is used before the tests run", None
        with contextlib.suppress(ChildProcessError):
            os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
            yield "a child process is running", self.opened.get("process")
        yield from self._descriptors(config)
        for mapping in set(_shared_mappings()) - self._mappings:
            yield f"memory is mapped as shared ({mapping[1]})", self.opened.get(mapping[1])
        if _numpy_drew_unseeded():
            yield "numpy.random makes values before the tests run", None
        for name in threads_that_outlive_a_fork():
            yield f"the native thread {name!r} is running", None

    def _descriptors(self, config: pytest.Config) -> Iterator[Leftover]:
        now, known = descriptors(), set(self._files)
        if (log := capture.log_file_handler(config)) and log.stream:
            known.add(now[log.stream.fileno()])
        for fd in (fd for fd, file in now.items() if file not in known):
            target = os.readlink(f"/proc/self/fd/{fd}")
            if "eventpoll" in target:
                yield "an event loop is open", self.opened.get("socket")
            elif target.startswith("socket:"):
                yield "a socket is open", self.opened.get("socket")
            elif target not in _STATELESS and not target.startswith(self._own_folder):
                yield f"{target} is open", self.opened.get(target)


def _shared_mappings() -> Iterator[tuple[str, str]]:
    for line in Path("/proc/self/maps").read_text(errors="replace").splitlines():
        if " rw-s " in line:
            yield line.partition(" ")[0], line.split(maxsplit=5)[-1]


def numpy_random() -> Any:
    """numpy's global generator, if it is loaded and nobody has seeded it."""
    module: Any = sys.modules.get("numpy.random")
    generator = module and module.mtrand._rand._bit_generator
    return generator if getattr(generator, "_seed_seq", None) is not None else None


def _numpy_drew_unseeded() -> bool:
    generator = numpy_random()
    return bool(generator) and repr(generator.state) != repr(
        type(generator)(generator._seed_seq).state
    )


def threads_that_outlive_a_fork() -> list[str]:
    """A pool that is safe to fork, as OpenBLAS's is, stops its threads when the process forks."""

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
