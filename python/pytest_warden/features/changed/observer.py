"""Observing the files, variables, modules and processes that code uses. Nothing is replaced."""

from __future__ import annotations

import functools
import importlib
import importlib.machinery
import linecache
import os
import re
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from types import FrameType, FunctionType, MethodType
from typing import Any

import pytest

from pytest_warden.features.changed import generated_code
from pytest_warden.features.changed.callers import Callers, base_name
from pytest_warden.features.changed.settings import Folders
from pytest_warden.features.changed.tracing import UNKNOWN_ARGUMENT, Tracing
from pytest_warden.runtime import audit
from pytest_warden.runtime.audit import as_path
from pytest_warden.runtime.code_origin import RUNNER

STARTS_PROCESS = "it starts a process"
_SPAWNING = (*audit.SPAWNING, "os.fork", "os.forkpty", "os.spawn", "_winapi.CreateProcess")
# These programs run none of the project's code.
_SYSTEM_QUERY = re.compile(r"(file|git|hg|ldconfig|locale|lscpu|sysctl|uname|which)(\.exe)?$")
_DOTTED_PATH = re.compile(r"[\w.:]{1,200}")
_SOURCE = (".py", ".pyc")
# Python raises no audit event for these. On Windows the last five are built in too.
_ASKING_ABOUT_FILES = {
    **{name: getattr(os, name) for name in ("stat", "lstat", "access", "readlink")},
    **{name: getattr(os.path, name) for name in ("exists", "lexists", "isfile", "isdir", "islink")},
}
# These use only the kind of a file, whereas other callers of stat() may use its size or time.
_ASKING_FOR_KIND = (
    "exists",
    "lexists",
    "is",
    "realpath",
    "_joinrealpath",
    "resolve",
    "same",
    "check",
)
_LRU_CACHE = type(functools.cache(print))

# Taken now, because tests patch these.
_getframe, _environ, _DirEntry = sys._getframe, os.environ, os.DirEntry


def _builtins() -> dict[str, object]:
    found = {k: v for k, v in _ASKING_ABOUT_FILES.items() if not isinstance(v, FunctionType)}
    found["DirEntry"] = _DirEntry.stat if sys.version_info >= (3, 12) else _DirEntry
    if sys.platform != "win32":
        import _posixsubprocess

        # multiprocessing calls it, with no audit event before Python 3.14.
        found["fork_exec"] = _posixsubprocess.fork_exec
    return found


def _path_of(value: Any) -> str | None:
    is_known = type(value) is _DirEntry or type(value).__module__ == "_pytest._py.path"
    return as_path(value.__fspath__() if is_known else value)


class Observer:
    """Passes what this process does on to the tracer, from now until ``stop``."""

    def __init__(self, config: pytest.Config, folders: Folders) -> None:
        self._callers = Callers(config)
        self.tracing = tracing = Tracing(
            folders,
            self._callers,
            _builtins(),
            self._on_builtin,
            self._on_lookup_by_name,
            self._on_generated_code,
        )
        self.tracer = tracing.tracer
        # The variables that are still to be read by a copy of the environment.
        self._copying: Iterator[object] = iter(())
        self._next_copied: object = None
        # Set between the audit event of such a Popen and the call that starts its process.
        self._is_system_query = False
        self._note_loaded_modules()
        tracing.follow_with(type(os.environ).__getitem__, self._on_variable)
        tracing.follow_with(type(os.environ).__iter__, self._on_all_variables)
        tracing.follow_with(importlib.machinery.FileFinder.find_spec, self._on_module_lookup)
        tracing.follow_with(importlib.import_module, self._on_import_by_name)
        tracing.follow_with(linecache.getlines, self._on_source_lines)
        tracing.follow_with(functools.update_wrapper, self._on_wrapper)
        handlers: dict[Callable[[str, Any, FrameType], None], tuple[str, ...]] = {
            self._on_open: ("open",),
            self._on_change: audit.CHANGING,
            self._on_chdir: ("os.chdir",),
            self._on_list: ("os.listdir", "os.scandir"),
            self._on_native_file: ("import", "ctypes.dlopen"),
            self._on_unpickling: ("pickle.find_class",),
            self._on_database: ("sqlite3.connect",),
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

    # Files.

    def _read(self, path: str, access: str, frame: FrameType) -> None:
        is_source = path.endswith(_SOURCE) and access in ("read", "stat")
        if is_source and self._callers.kind(frame.f_code.co_filename) == "import":
            return
        caller = self._callers.of(frame)
        if caller and caller.cause == "pytest" and access == "check" and not path.endswith(".py"):
            # Such as the path of a report. pytest finds all but the conftests by listing folders.
            return
        if caller and not is_source:
            self.tracer.access(path, access, caller.cause)
        elif caller and caller.is_for_project:
            # Tracebacks and warnings read source too, but keep it only in linecache.
            self.tracer.access(path, access, "project")

    def _write(self, path: str, access: str, frame: FrameType) -> None:
        caller = self._callers.of(frame)
        self.tracer.access(path, access, caller.cause if caller else "library")

    def _on_open(self, _event: str, args: tuple[Any, ...], frame: FrameType) -> None:
        if path := _path_of(args[0]):
            flags = args[2]
            if not path.endswith(_SOURCE):
                self.tracer.count_open(path)
            if not flags & (os.O_WRONLY | os.O_TRUNC):
                self._read(path, "read", frame)
            elif flags & os.O_EXCL or not flags & os.O_CREAT:
                self._read(path, "check", frame)
            if flags & audit.WRITING:
                self._write(path, "replace" if flags & os.O_TRUNC else "modify", frame)

    def _on_change(self, event: str, args: tuple[Any, ...], frame: FrameType) -> None:
        paths = audit.changed_paths(event, args)
        if event in ("os.rename", "os.link") and len(paths) == 2:
            self._read(paths.pop(0), "read", frame)
        access = {"os.mkdir": "mkdir", "os.rename": "replace"}.get(event, "modify")
        for path in paths:
            # The other calls fail if the path exists, or else if it does not.
            if access != "replace":
                self._read(path, "check", frame)
            if event not in ("os.remove", "os.rmdir", "shutil.rmtree"):
                self._write(path, access, frame)

    def _on_chdir(self, _event: str, args: tuple[Any, ...], frame: FrameType) -> None:
        if folder := _path_of(args[0]):
            self._read(folder, "check", frame)

    def _on_list(self, _event: str, args: tuple[Any, ...], frame: FrameType) -> None:
        folder = _path_of("." if args[0] is None else args[0])
        if folder and self._callers.kind(frame.f_code.co_filename) != "import":
            self._read(folder, "list", frame)

    def _on_native_file(self, event: str, args: tuple[Any, ...], _frame: FrameType) -> None:
        # Of the imports, only that of an extension module comes with its file.
        if path := as_path(args[1 if event == "import" else 0]):
            self.tracer.loaded(path)

    def _on_database(self, _event: str, args: tuple[Any, ...], frame: FrameType) -> None:
        path = (_path_of(args[0]) or "").removeprefix("file:").partition("?")[0]
        if path and path != ":memory:":
            self.tracer.count_open(path)
            self._read(path, "read", frame)
            self._write(path, "modify", frame)

    def _on_builtin(self, function: Any, first: object) -> None:
        frame = _getframe(1)
        if function.__name__ == "fork_exec":
            self._on_spawn("fork_exec", (), frame)
            return
        kind, name = self._callers.kind(frame.f_code.co_filename), frame.f_code.co_name
        # The listing of its folder has the other answers of a DirEntry.
        is_listed = function.__qualname__.startswith("DirEntry.") and function.__name__ != "stat"
        if kind == "import" or is_listed:
            return
        if name in ("stat", "lstat") and frame.f_back:
            name = frame.f_back.f_code.co_name
        needs_contents = "stat" in function.__name__ and not name.startswith(_ASKING_FOR_KIND)
        if first is not UNKNOWN_ARGUMENT:
            values = [first]
        elif kind == "project":
            values = []
            self.tracer.pattern("**")
        else:
            values = list(frame.f_locals.values())
        for path in filter(None, map(_path_of, values)):
            self._read(path, "stat" if needs_contents else "check", frame)

    def _on_source_lines(self) -> None:
        frame = _getframe(1)
        if (path := as_path(frame.f_locals["filename"])) and path.endswith(".py"):
            self._read(path, "read", frame)

    # Modules.

    def _on_module_lookup(self) -> None:
        given = _getframe(1).f_locals
        folder, name = given["self"].path, given["fullname"].rpartition(".")[2]
        if self._callers.kind(f"{folder}/{name}.py") == "project":
            self.tracer.module_lookup(folder, name)

    def _reach_module(self, name: str, frame: FrameType) -> None:
        caller = self._callers.of(frame)
        cause = caller.cause if caller else "library"
        # pytest reaches tests, fixtures and hooks in ways that are recorded by themselves. But in a
        # test, pytest is also what calls a decorator such as mock.patch.
        if cause != "pytest" or self.tracer.is_in_test():
            cause = "project" if cause == "pytest" else cause
            self.tracer.module_object(name.rpartition(".")[2], cause)

    def _on_import_by_name(self) -> None:
        frame = _getframe(1)
        if type(name := frame.f_locals["name"]) is str:
            self._reach_module(name, frame)

    def _on_unpickling(self, _event: str, args: tuple[Any, ...], frame: FrameType) -> None:
        self._reach_module(args[0], frame)

    def _on_lookup_by_name(self) -> None:
        """An argument may be a path such as ``package.module.Class``."""
        frame = _getframe(1)
        for text in [it for it in frame.f_locals.values() if type(it) is str]:
            path = _DOTTED_PATH.fullmatch(text) and text.replace(":", ".")
            while path and path not in sys.modules:
                path = path.rpartition(".")[0]
            if path and self._callers.is_projects_module(sys.modules[path]):
                self._reach_module(path, frame)

    def _may_be_projects(self, package: str) -> bool:
        if package in sys.modules:
            return self._callers.is_projects_module(sys.modules[package])
        return package not in sys.stdlib_module_names

    def _on_generated_code(self) -> None:
        """No outline says what such code takes from the modules that it imports."""
        frame = _getframe(1)
        if any(map(self._may_be_projects, generated_code.imported_packages(frame.f_code))):
            for word in generated_code.words(frame.f_code):
                self._reach_module(word, frame)
            # Later code with the same globals, as a doctest's next example, imports nothing.
            if self.tracer.is_in_test():
                self.tracer.module_object(None, "project")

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
