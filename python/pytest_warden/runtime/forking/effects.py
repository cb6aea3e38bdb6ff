"""Finding project code with side effects, which must run in each worker and so rules out forks."""

from __future__ import annotations

import atexit
import functools
import gc
import os
import sys
from collections.abc import Iterator

import pytest

from pytest_warden.pytest_api import hooks
from pytest_warden.runtime import audit
from pytest_warden.runtime.code_origin import CodeOrigin

_SESSION_HOOKS = ("pytest_sessionstart", "pytest_sessionfinish", "pytest_unconfigure")
# The standard modules that register an exit handler for their own needs.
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
            place = f"{self._relative(frame.f_code.co_filename)}:{frame.f_lineno}"
            self._first = f"{place} {_ACTIONS.get(event, 'changes files')} while the suite loads"

    def _relative(self, path: str) -> str:
        return path.removeprefix(self._rootdir + os.sep)

    def find(self, config: pytest.Config) -> Iterator[str]:
        """Describes each side effect that was found."""
        if self._first:
            yield self._first
        for name in _SESSION_HOOKS:
            for hook in hooks.foreign(config, name):
                if file := self._project_file(hook.function):
                    yield f"{file} has {name}"
        for handler in _exit_handlers():
            if not (
                self._belongs_to_library(handler) or any(handler is h for h in self._inherited)
            ):
                yield f"{getattr(handler, '__name__', 'a function')} is registered with atexit"
        for handler in _fork_handlers():
            if file := self._project_file(handler):
                yield f"{file} calls os.register_at_fork"

    def _project_file(self, function: object) -> str | None:
        file = getattr(getattr(_unwrapped(function), "__code__", None), "co_filename", None)
        return self._relative(file) if file and self.origin.kind(file) == "project" else None

    def _belongs_to_library(self, handler: object) -> bool:
        """Whether a library or Python has registered the exit handler for its own needs.

        Most standard functions do not count, because the project may have registered one, such as
        ``rmtree``.
        """
        handler = _unwrapped(handler)
        name = getattr(handler, "__module__", None) or ""
        if name in _OWN_EXIT_HANDLERS or name == "contextlib":
            return True
        return name in sys.modules and self.origin.module_kind(sys.modules[name]) == "library"


def _unwrapped(function: object) -> object:
    return _unwrapped(function.func) if isinstance(function, functools.partial) else function


def _exit_handlers() -> list[object]:
    """Lists the exit handlers.

    ``atexit`` has no way to list them, but ``unregister`` compares each with its argument.
    """
    found: list[object] = []

    class Unequal:
        """Records each handler that it is compared with, and matches none."""

        def __eq__(self, handler: object) -> bool:
            found.append(handler)
            return False

    atexit.unregister(Unequal())  # type: ignore[arg-type]
    return found


def _fork_handlers() -> list[object]:
    """Lists the handlers of ``os.register_at_fork``.

    Only the interpreter holds their lists. Registering a marker lets ``gc`` find those lists.
    """
    assert sys.platform == "linux"
    marker = functools.partial(int)
    os.register_at_fork(before=marker, after_in_parent=marker, after_in_child=marker)
    lists = [holder for holder in gc.get_referrers(marker) if type(holder) is list]
    return [handler for handlers in lists for handler in handlers]
