"""Project code that expects to run once in each worker, whatever values it leaves behind."""

from __future__ import annotations

import atexit
import functools
import gc
import os
import sys
from collections.abc import Callable, Iterator
from typing import Any

import pytest

from pytest_warden.pytest_api import hooks
from pytest_warden.runtime import audit
from pytest_warden.runtime.code_origin import CodeOrigin

_SESSION_HOOKS = ("pytest_sessionstart", "pytest_sessionfinish", "pytest_unconfigure")
# The modules of Python's that register an exit handler for their own needs.
_OWN_EXIT_HANDLERS = ("logging", "weakref", "multiprocessing.util", "rlcompleter", "site")
_ACTIONS = {
    **dict.fromkeys(("os.system", "os.posix_spawn", "os.fork"), "starts a process"),
    "subprocess.Popen": "starts a process",
    **dict.fromkeys(("socket.bind", "socket.connect"), "uses a socket"),
    "sqlite3.connect": "opens a database",
}


class Effects:
    """Notes the first change that project code makes outside the process while it loads."""

    def __init__(self, rootdir: str) -> None:
        self.origin = CodeOrigin(rootdir)
        self._rootdir = rootdir
        self._first: str | None = None
        self._inherited = _exit_handlers()
        self.stop = audit.listen_for_outside_changes(self._note)

    def _note(self, event: str, _args: object) -> None:
        if frame := self.origin.project_caller():
            self.stop()
            place = f"{self._short(frame.f_code.co_filename)}:{frame.f_lineno}"
            self._first = f"{place} {_ACTIONS.get(event, 'changes files')} while the suite loads"

    def _short(self, path: str) -> str:
        return path.removeprefix(self._rootdir + os.sep)

    def find(self, config: pytest.Config) -> Iterator[str]:
        if self._first:
            yield self._first
        for name in _SESSION_HOOKS:
            for hook in hooks.foreign(config, name):
                if file := self._project_file(hook.function):
                    yield f"{file} has {name}"
        for handler in _exit_handlers():
            if not (self._is_a_librarys(handler) or any(handler is h for h in self._inherited)):
                yield f"{getattr(handler, '__name__', 'a function')} is registered with atexit"
        for handler in _fork_handlers():
            if file := self._project_file(handler):
                yield f"{file} calls os.register_at_fork"

    def _project_file(self, function: Any) -> str | None:
        file = getattr(getattr(_unwrapped(function), "__code__", None), "co_filename", None)
        return self._short(file) if file and self.origin.kind(file) == "project" else None

    def _is_a_librarys(self, handler: Any) -> bool:
        """The project may well have registered one of Python's functions, such as ``rmtree``."""
        handler = _unwrapped(handler)
        name = getattr(handler, "__module__", None) or ""
        if name in _OWN_EXIT_HANDLERS or name == "contextlib":
            return True
        return name in sys.modules and self.origin.module_kind(sys.modules[name]) == "library"


def _unwrapped(function: Any) -> Any:
    return _unwrapped(function.func) if isinstance(function, functools.partial) else function


def _exit_handlers() -> list[Callable[..., object]]:
    """``atexit`` has no way to list them, but it compares each with what is unregistered."""
    found: list[Any] = []

    class Unequal:
        def __eq__(self, handler: object) -> bool:
            found.append(handler)
            return False

    atexit.unregister(Unequal())  # type: ignore[arg-type]
    return found


def _fork_handlers() -> list[Callable[..., object]]:
    """They are in lists that only the interpreter holds, which are found by adding to them."""
    assert sys.platform == "linux"
    marker = functools.partial(int)
    os.register_at_fork(before=marker, after_in_parent=marker, after_in_child=marker)
    lists = [holder for holder in gc.get_referrers(marker) if type(holder) is list]
    return [handler for handlers in lists for handler in handlers]
