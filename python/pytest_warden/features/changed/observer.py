"""Observing the files, variables, modules and processes that code uses. Nothing is replaced."""

from __future__ import annotations

import functools
import importlib
import importlib.machinery
import linecache
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from types import FrameType, FunctionType, MethodType
from typing import Any

import pytest

from pytest_warden.features.changed import file_accesses
from pytest_warden.features.changed.callers import Callers, base_name
from pytest_warden.features.changed.settings import Folders
from pytest_warden.features.changed.tracing import Tracing
from pytest_warden.runtime import audit
from pytest_warden.runtime.audit import as_path
from pytest_warden.runtime.code_origin import RUNNER

STARTS_PROCESS = "it starts a process"
_SPAWNING = (*audit.SPAWNING, "os.fork", "os.forkpty", "os.spawn", "_winapi.CreateProcess")
# These programs run none of the project's code.
_SYSTEM_QUERY = re.compile(r"(file|git|hg|ldconfig|locale|lscpu|sysctl|uname|which)(\.exe)?$")
_LRU_CACHE = type(functools.cache(print))

# Taken now, because tests patch these.
_getframe, _environ = sys._getframe, os.environ


def _builtins() -> dict[str, object]:
    found = file_accesses.builtins()
    if sys.platform != "win32":
        import _posixsubprocess

        # multiprocessing calls it, with no audit event before Python 3.14.
        found["fork_exec"] = _posixsubprocess.fork_exec
    return found


class Observer:
    """Passes what this process does on to the tracer, from now until ``stop``."""

    def __init__(self, config: pytest.Config, folders: Folders) -> None:
        self._callers = Callers(config)
        self.tracing = tracing = Tracing(folders, self._callers, _builtins(), self._on_builtin)
        self.tracer, lookups = tracing.tracer, tracing.lookups
        self._files = file_accesses.FileAccesses(self.tracer, self._callers)
        # The variables that are still to be read by a copy of the environment.
        self._copying: Iterator[object] = iter(())
        self._next_copied: object = None
        # Set between the audit event of such a Popen and the call that starts its process.
        self._is_system_query = False
        self._note_loaded_modules()
        tracing.follow_with(type(os.environ).__getitem__, self._on_variable)
        tracing.follow_with(type(os.environ).__iter__, self._on_all_variables)
        tracing.follow_with(importlib.machinery.FileFinder.find_spec, lookups.on_module_lookup)
        tracing.follow_with(importlib.import_module, lookups.on_import_by_name)
        tracing.follow_with(linecache.getlines, self._files.on_source_lines)
        tracing.follow_with(functools.update_wrapper, self._on_wrapper)
        handlers = self._files.events | {
            lookups.on_unpickling: ("pickle.find_class",),
            self._on_spawn: _SPAWNING,
            self._on_connection: ("socket.connect", "socket.sendto"),
        }
        self._handlers = {event: it for it, events in handlers.items() for event in events}
        self._stop_listening = audit.listen(self._handlers, self._on_audit_event)
        tracing.start()

    def stop(self) -> None:
        self._stop_listening()
        self.tracing.stop()

    def modules(self) -> list[str]:
        """The names of the imported modules, other than test modules and the runner's."""
        return [
            name
            for name in list(sys.modules)
            if type(name) is str
            and name.partition(".")[0] not in RUNNER
            and not self._callers.is_test_file(f"/{name.replace('.', '/')}.py")
        ]

    def _note_loaded_modules(self) -> None:
        """What these did at import was not observed, so every test depends on all of them."""
        for module in list(sys.modules.values()):
            if file := as_path(getattr(module, "__dict__", {}).get("__file__")):
                self.tracer.loaded(file)
                is_projects = self._callers.kind(file) == "project" and file.endswith(".py")
                source = Path(file).read_bytes() if is_projects and os.path.isfile(file) else b""
                if b"environ" in source or b"getenv" in source:
                    self.tracer.variable(None, "project")

    def _on_audit_event(self, event: str, args: tuple[Any, ...]) -> None:
        try:
            self._handlers[event](event, args, _getframe(2))
        except Exception:
            # Such as a RecursionError. It must not fail the test.
            self.tracer.unobserved("recording it failed")

    def _on_builtin(self, function: Any, first: object) -> None:
        if function.__name__ == "fork_exec":
            self._on_spawn("fork_exec", (), _getframe(1))
        else:
            self._files.on_builtin(function, first, _getframe(1))

    def _on_wrapper(self) -> None:
        given = _getframe(1).f_locals
        wrapped = given["wrapped"]
        function = wrapped.__func__ if type(wrapped) is MethodType else wrapped
        if type(given["wrapper"]) is _LRU_CACHE and type(function) is FunctionType:
            is_tests_own = self.tracer.is_in_test() and "<locals>" in function.__qualname__
            if not is_tests_own:
                self.tracing.follow(function.__code__, is_cached=True)

    # Variables.

    def _on_variable(self) -> None:
        frame = _getframe(1)
        key = frame.f_locals["key"]
        name = as_path(key)
        if name is None or name == "PYTEST_CURRENT_TEST":
            return
        if name == self._next_copied:
            self._next_copied = next(self._copying, None)
        elif caller := self._callers.of(frame):
            self.tracer.variable(name, caller.cause)

    def _on_all_variables(self) -> None:
        # The reads that follow in the same order are part of this one.
        self._copying = map(as_path, list(vars(_environ)["_data"]))
        self._next_copied = next(self._copying, None)
        caller = self._callers.of(_getframe(1))
        if caller and caller.is_for_project:
            self.tracer.variable(None, "project")

    # What cannot be observed.

    def _on_spawn(self, event: str, args: tuple[Any, ...], frame: FrameType) -> None:
        if self.tracer.is_in_test():
            self.tracer.unobserved(STARTS_PROCESS)
            if not self.tracer.is_in_cached_call():
                return
        # The result can reach every test. If it counted as unobserved, none would ever be left out.
        if event == "subprocess.Popen" and _SYSTEM_QUERY.match(base_name(as_path(args[0]) or "")):
            self._is_system_query = True
        elif event in ("os.posix_spawn", "fork_exec") and self._is_system_query:
            self._is_system_query = False
        elif (caller := self._callers.of(frame)) and caller.is_for_project:
            self.tracer.pattern("**/*.py")

    def _on_connection(self, _event: str, _args: tuple[Any, ...], frame: FrameType) -> None:
        # On Windows a socket pair connects to itself, as each event loop's does.
        if "socketpair" in frame.f_code.co_name:
            return
        if self.tracer.is_in_test():
            self.tracer.unobserved("it uses a network connection")
        else:
            self.tracer.unobserved_in_collection("an import uses a network connection")
