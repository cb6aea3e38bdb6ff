"""Watching the first worker load, for anything that forks of it would wrongly share."""

from __future__ import annotations

import contextlib
import functools
import os
import random
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any

import pytest

from pytest_warden import _native, wire
from pytest_warden.worker import audit, leftovers
from pytest_warden.worker.culprits import Culprits, package, place
from pytest_warden.worker.template import Seeding
from pytest_warden.worker.turn import WRITING

_IDENTITY = ("PYTEST_XDIST_WORKER", b"PYTEST_XDIST_WORKER")
_SAME_FOR_ALL = ("workercount", "testrunuid", "mainargv")
# These read the worker's identity early, and do not keep it where a fork would be misled.
_KNOWN = ("_pytest", "pytest_warden", "pytest_cov", "coverage", "pytest_randomly", "syrupy")
_DRAWS = {
    "random",
    "randint",
    "randrange",
    "choice",
    "choices",
    "sample",
    "shuffle",
    "uniform",
    "getrandbits",
    "randbytes",
}


class _Spy:
    """Stands in for a function. Unlike one written in Python, it never binds as a method."""

    def __init__(self, function: Any, notice: Callable[..., None], watch: Watch) -> None:
        functools.update_wrapper(self, function)
        self._function, self._notice, self._watch = function, notice, watch

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        if self._watch.active:
            self._notice(*args, **kwargs)
        return self._function(*args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._function, name)

    def __reduce__(self) -> tuple[Any, ...]:
        return functools.partial, (self._function,)


class WatchedInput(dict[str, Any]):
    """``config.workerinput``, of which the controller's hooks may make any key per-worker."""

    watch: Watch

    def __getitem__(self, key: str) -> Any:
        if key not in _SAME_FOR_ALL:
            self.watch.identity_read(f"workerinput[{key!r}]")
        return super().__getitem__(key)

    def get(self, key: str, default: Any = None) -> Any:
        return self[key] if key in self else default  # noqa: SIM401

    def __iter__(self) -> Any:
        # With this overridden, dict(), copy() and ** go through __getitem__.
        return super().__iter__()

    def items(self) -> Any:
        return dict(self).items()

    def values(self) -> Any:
        return dict(self).values()


class Watch:
    def __init__(self, link: _native.Link, rootdir: str, seeding: Seeding) -> None:
        self.active = True
        self.found = False
        self._seeding = seeding
        self._link = link
        self._culprits = Culprits(rootdir)
        self._leftovers = leftovers.Leftovers(link.folder)
        self._undo = contextlib.ExitStack()

        self._spy_on_environ()
        self._spy_method(random.Random, "seed", self._generator_seeded)
        self._spy_method(threading.Thread, "start", self._thread_started)
        for module, name in ((os, "getpid"), (time, "time_ns")):
            self._spy(module, name, functools.partial(self._unique_value, module.__name__, name))
        for module, name in ((os, "urandom"), (os, "getrandom"), (random, "_urandom")):
            self._spy(module, name, self._entropy_used)
        self._spy(tempfile, "mktemp", self._entropy_used)
        for name in _DRAWS:
            self._spy(random, name, self._drawn)
        self._undo.callback(audit.listen(self._audit))

    def watched(self, workerinput: dict[str, Any]) -> dict[str, Any]:
        watched = WatchedInput(workerinput)
        watched.watch = self
        return watched

    def conclude(self, config: pytest.Config) -> bool:
        """Ends the watch. Returns whether forking is safe."""
        self.end()
        if not self.found and (reason := config.hook.pytest_warden_hazard(config=config)):
            self._report(reason, None)
        if not self.found and (leftover := self._leftovers.find(config)):
            self._report(*leftover)
        return not self.found

    def end(self) -> None:
        self.active = False
        self._undo.close()

    def identity_read(self, what: str) -> None:
        if self.active and (frame := self._stranger()):
            self._report(f"{what} is read before the tests run", place(frame))

    def _stranger(self) -> FrameType | None:
        frame = self._culprits.asker()
        return frame if frame and package(frame) not in _KNOWN else None

    def _report(self, reason: str, where: tuple[str, int] | None) -> None:
        self.active = False
        if not self.found and self._link.is_owner():
            self.found = True
            self._link.hazard(wire.pack((reason, where)))

    def _replace(self, owner: object, name: str, stand_in: object) -> None:
        original = getattr(owner, name)
        setattr(owner, name, stand_in)

        @self._undo.callback
        def restore() -> None:
            # A conftest may have put something else there since.
            if getattr(owner, name) is stand_in:
                setattr(owner, name, original)

    def _spy(self, module: object, name: str, notice: Callable[..., None]) -> None:
        if hasattr(module, name):
            self._replace(module, name, _Spy(getattr(module, name), notice, self))

    def _spy_method(self, owner: type, name: str, notice: Callable[..., None]) -> None:
        method = getattr(owner, name)

        @functools.wraps(method)
        def spy(*args: Any, **kwargs: Any) -> Any:
            __tracebackhide__ = True
            if self.active:
                notice(*args, **kwargs)
            return method(*args, **kwargs)

        self._replace(owner, name, spy)

    def _spy_on_environ(self) -> None:
        kind: Any = type(os.environ)
        get, iterate = kind.__getitem__, kind.__iter__
        listed: list[object] = []

        def spy_iterate(environ: object) -> Iterator[object]:
            for key in iterate(environ):
                if self.active and key in _IDENTITY:
                    listed.append(key)
                yield key

        def spy_get(environ: object, key: object) -> object:
            __tracebackhide__ = True
            value = get(environ, key)
            if self.active and key in _IDENTITY:
                if not any(key is seen for seen in listed):
                    self.identity_read("PYTEST_XDIST_WORKER")
                # Code that goes through all variables mostly looks for others, and drops this one.
                elif isinstance(value, str) and (frame := self._stranger()):
                    self._leftovers.identities.append((value, place(frame)))
            return value

        self._replace(kind, "__iter__", spy_iterate)
        self._replace(kind, "__getitem__", spy_get)

    def _unique_value(self, module: str, name: str) -> None:
        # Libraries call these for their own ends, as logging does for every record.
        if frame := self._culprits.direct_caller():
            self._report(f"{module}.{name}() may make a per-worker name", place(frame))

    def _entropy_used(self, *_args: object, **_kwargs: object) -> None:
        # What tempfile names is judged at the end, by whether anything of it is left.
        if (frame := self._culprits.project_caller()) and not self._culprits.is_within("tempfile"):
            self._report("a random value is made before the tests run", place(frame))

    def _generator_seeded(
        self, _generator: object, a: object = None, *_: object, **__: object
    ) -> None:
        if a is None:
            self._entropy_used()

    def _drawn(self, *_args: object, **_kwargs: object) -> None:
        if not self._seeding.is_seeded:
            self._entropy_used()

    def _thread_started(self, thread: threading.Thread) -> None:
        self._leftovers.threads[thread] = self._nearest_place()

    def _nearest_place(self) -> tuple[str, int] | None:
        return place(self._culprits.project_caller() or self._culprits.asker())

    def _audit(self, event: str, args: tuple[Any, ...]) -> None:
        if not self.active:
            return
        if event == "open":
            if isinstance(args[0], (str, os.PathLike)) and not str(args[0]).endswith(
                (".py", ".pyc")
            ):
                self._opened(os.path.abspath(args[0]), bool(args[2] & WRITING))
        elif event in ("tempfile.mkdtemp", "tempfile.mkstemp"):
            self._leftovers.paths[args[0]] = "a temporary file or folder", self._nearest_place()
            if frame := self._culprits.project_caller():
                self._leftovers.names.append((os.fsdecode(args[0]), frame.f_globals, place(frame)))
        elif event == "sqlite3.connect" and isinstance(args[0], (str, bytes, os.PathLike)):
            self._leftovers.opened[os.path.abspath(os.fsdecode(args[0]))] = self._nearest_place()
        elif event == "socket.__new__":
            self._leftovers.opened["socket"] = self._nearest_place()
        elif event in ("subprocess.Popen", "os.fork", "os.posix_spawn"):
            self._leftovers.opened["process"] = self._nearest_place()

    def _opened(self, path: str, writing: bool) -> None:
        frame = self._culprits.project_caller()
        self._leftovers.opened[path] = place(frame or self._culprits.asker())
        if writing and frame and "__pycache__" not in path and os.path.dirname(path) != "/dev":
            self._leftovers.paths.setdefault(path, ("a written file", place(frame)))
