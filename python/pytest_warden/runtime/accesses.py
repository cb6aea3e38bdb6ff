"""Logging which files this process reads and writes, from Python's audit events.

A host watches what was read, and does not take what was written for the user's save. A merge
compares what the shards have read, and excuses what they have written.
"""

from __future__ import annotations

import functools
import os
import sys
from pathlib import Path
from types import CodeType
from typing import Any

import pytest

from pytest_warden import _native
from pytest_warden.runtime import audit
from pytest_warden.runtime.audit import as_path
from pytest_warden.runtime.code_origin import RUNNER, CodeOrigin, package

# These packages list folders to find tests, modules, plugins or their own data files.
_FINDERS = (*RUNNER, "importlib", "_frozen_importlib_external", "importlib_metadata", "coverage")
_STANDARD_LIBRARY = os.path.dirname(os.__file__)

# Taken now, because tests patch this function.
_getframe = sys._getframe


class Accesses:
    """Passes each audit event that concerns a file on to the access log."""

    def __init__(self, log: str) -> None:
        self._log = _native.AccessLog(log)
        self._import_path: list[str] = []
        # This lists folders, which must not count as the project's listings.
        self._log_earlier_reads()
        handlers: dict[audit.Handler, tuple[str, ...]] = {
            self._on_open: ("open",),
            self._on_change: audit.CHANGING,
            self._on_list: ("os.listdir", "os.scandir"),
            self._on_import: ("import",),
            self._on_native_open: ("ctypes.dlopen", "sqlite3.connect"),
            self._on_spawn: audit.SPAWNING,
        }
        if sys.pycache_prefix:
            handlers[self._on_exec] = ("exec",)
        for handler, events in handlers.items():
            audit.listen(events, handler)

    def _log_import_path(self) -> None:
        if sys.path != self._import_path:
            self._import_path = list(sys.path)
            for folder in map(as_path, self._import_path):
                if folder is not None and folder != _STANDARD_LIBRARY:
                    self._log.import_folder(folder or ".")

    def _log_earlier_reads(self) -> None:
        self._log_import_path()
        for module in list(sys.modules.values()):
            if path := as_path(getattr(module, "__dict__", {}).get("__file__")):
                self._log.read(path)
        for folder in filter(None, map(as_path, sys.path)):
            self._log.listed(folder, False)
            for path_file in Path(folder).glob("*.pth"):
                self._log.read(str(path_file))

    def _on_open(self, _event: str, args: tuple[Any, ...]) -> None:
        if path := as_path(args[0]):
            if not args[2] & (os.O_WRONLY | os.O_TRUNC):
                self._log.read(path)
            if args[2] & audit.WRITING:
                self._log.touched(path)
            if path.endswith((".py", ".pyc")):
                self._log_import_path()

    def _on_exec(self, _event: str, args: tuple[Any, ...]) -> None:
        """Bytecode outside ``__pycache__`` does not show by its path which source it is from."""
        if type(args[0]) is CodeType and args[0].co_filename.endswith(".py"):
            self._log.read(args[0].co_filename)

    def _on_change(self, event: str, args: tuple[Any, ...]) -> None:
        record = self._log.wrote if event in audit.REPLACING else self._log.touched
        for path in audit.changed_paths(event, args):
            record(path)

    def _on_list(self, _event: str, args: tuple[Any, ...]) -> None:
        caller = _getframe(1)
        # Of warden's frames, only the audit hook's are skipped: warden lists folders too.
        while caller.f_back and (
            caller.f_globals is vars(audit) or package(caller) in ("pathlib", "glob", "os")
        ):
            caller = caller.f_back
        if folder := as_path("." if args[0] is None else args[0]):
            self._log.listed(folder, package(caller) not in _FINDERS)

    def _on_import(self, _event: str, args: tuple[Any, ...]) -> None:
        self._log.imported(ascii(args[0]).strip("'"))
        # Only an extension module comes with its file.
        if path := as_path(args[1]):
            self._log.read(path)

    def _on_native_open(self, event: str, args: tuple[Any, ...]) -> None:
        if (path := as_path(args[0])) and path != ":memory:":
            self._log.read(path)
            if event == "sqlite3.connect":
                for suffix in ("", "-journal", "-wal", "-shm"):
                    self._log.touched(path + suffix)

    def _on_spawn(self, event: str, args: tuple[Any, ...]) -> None:
        given = args[0 if event == "os.system" else 1]
        texts = filter(None, map(as_path, given if type(given) in (list, tuple) else [given]))
        # A shell's command has several words in one argument.
        self._log.spawned([word for text in texts for word in {text, *text.split()}])

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        """Names the folders of the project's code, which a subprocess may import unobserved."""
        config = session.config
        kind = CodeOrigin(str(config.rootpath)).kind
        for folder in {os.path.abspath(entry) for entry in sys.path}:
            is_foreign = config.rootpath.is_relative_to(folder) or folder.startswith(sys.prefix)
            is_projects = kind(os.path.join(folder, "module.py")) == "project"
            if is_projects and not is_foreign and os.path.isdir(folder):
                self._log.project_folder(folder)


@functools.cache
def log_to(log: str) -> Accesses:
    """A fork goes on with its parent's."""
    return Accesses(log)
