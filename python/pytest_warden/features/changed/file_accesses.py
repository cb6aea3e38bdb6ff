"""Observing the files and folders that code reads, writes and asks about."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from types import FrameType, FunctionType
from typing import Any

from pytest_warden import _native
from pytest_warden.features.changed.callers import Callers
from pytest_warden.features.changed.tracing import UNKNOWN_ARGUMENT
from pytest_warden.runtime import audit
from pytest_warden.runtime.audit import as_path

AuditHandler = Callable[[str, tuple[Any, ...], FrameType], None]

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

# Taken now, because tests patch these.
_getframe, _DirEntry = sys._getframe, os.DirEntry


def builtins() -> dict[str, object]:
    """What ``FileAccesses.on_builtin`` is for, by the names that callers mention."""
    found = {k: v for k, v in _ASKING_ABOUT_FILES.items() if not isinstance(v, FunctionType)}
    return found | {"DirEntry": _DirEntry.stat if sys.version_info >= (3, 12) else _DirEntry}


def _path_of(value: Any) -> str | None:
    is_known = type(value) is _DirEntry or type(value).__module__ == "_pytest._py.path"
    return as_path(value.__fspath__() if is_known else value)


class FileAccesses:
    """Turns audit events and calls of built-in functions into the tracer's accesses."""

    def __init__(self, tracer: _native.Tracer, callers: Callers) -> None:
        self._tracer, self._callers = tracer, callers
        self.events: dict[AuditHandler, tuple[str, ...]] = {
            self._on_open: ("open",),
            self._on_change: audit.CHANGING,
            self._on_chdir: ("os.chdir",),
            self._on_list: ("os.listdir", "os.scandir"),
            self._on_native_file: ("import", "ctypes.dlopen"),
            self._on_database: ("sqlite3.connect",),
        }

    def _read(self, path: str, access: str, frame: FrameType) -> None:
        is_source = path.endswith(_SOURCE) and access in ("read", "stat")
        if is_source and self._callers.kind(frame.f_code.co_filename) == "import":
            return
        caller = self._callers.of(frame)
        if caller and caller.cause == "pytest" and access == "check" and not path.endswith(".py"):
            # Such as the path of a report. pytest finds all but the conftests by listing folders.
            return
        if caller and not is_source:
            self._tracer.access(path, access, caller.cause)
        elif caller and caller.is_for_project:
            # Tracebacks and warnings read source too, but keep it only in linecache.
            self._tracer.access(path, access, "project")

    def _write(self, path: str, access: str, frame: FrameType) -> None:
        caller = self._callers.of(frame)
        self._tracer.access(path, access, caller.cause if caller else "library")

    def _on_open(self, _event: str, args: tuple[Any, ...], frame: FrameType) -> None:
        if path := _path_of(args[0]):
            flags = args[2]
            if not path.endswith(_SOURCE):
                self._tracer.count_open(path)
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
            self._tracer.loaded(path)

    def _on_database(self, _event: str, args: tuple[Any, ...], frame: FrameType) -> None:
        path = (_path_of(args[0]) or "").removeprefix("file:").partition("?")[0]
        if path and path != ":memory:":
            self._tracer.count_open(path)
            self._read(path, "read", frame)
            self._write(path, "modify", frame)

    def on_builtin(self, function: Any, first: object, frame: FrameType) -> None:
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
            self._tracer.pattern("**")
        else:
            values = list(frame.f_locals.values())
        for path in filter(None, map(_path_of, values)):
            self._read(path, "stat" if needs_contents else "check", frame)

    def on_source_lines(self) -> None:
        frame = _getframe(1)
        if (path := as_path(frame.f_locals["filename"])) and path.endswith(".py"):
            self._read(path, "read", frame)
