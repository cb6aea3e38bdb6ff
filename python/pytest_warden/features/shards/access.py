"""In a worker: logging the files that it reads and writes, and where it imports from."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pytest_warden import _native
from pytest_warden.runtime import audit

_STANDARD_LIBRARY = os.path.dirname(os.__file__)
_WRITING = os.O_WRONLY | os.O_RDWR
_NOT_READING = os.O_WRONLY | os.O_TRUNC
# Bound now, because tests replace the functions of os.
_fsdecode = os.fsdecode
_PATHS = (str, bytes, os.PathLike)
_EVENTS = ("open", "exec", "os.rename", "os.remove", "sqlite3.connect", "subprocess.Popen")


def log_file(run_folder: Path) -> Path:
    return run_folder / "shard-accesses"


class AccessRecorder:
    """Turns audit events into entries of the access log."""

    def __init__(self, run_folder: Path) -> None:
        self._log = _native.ShardAccessLog(log_file(run_folder))
        self._import_path: list[str] = []

    def start(self) -> None:
        self._note_import_path()
        for name, module in list(sys.modules.items()):
            # Names such as _distutils_hack come from .pth files, and belong to the machine.
            if not name.startswith(("_", "sitecustomize")) and isinstance(module, type(sys)):
                file = object.__getattribute__(module, "__dict__").get("__file__")
                if isinstance(file, str):
                    self._log.read(file)
        audit.listen(_EVENTS, self._on_event)

    def _note_import_path(self) -> None:
        if sys.path != self._import_path:
            self._import_path = list(sys.path)
            for folder in self._import_path:
                if isinstance(folder, str) and folder != _STANDARD_LIBRARY:
                    self._log.import_from(folder or ".")

    def _on_event(self, event: str, args: tuple[Any, ...]) -> None:
        try:
            if event == "exec":
                self._note_import_path()
            read, written = _paths(event, args)
            for paths, record in ((read, self._log.read), (written, self._log.write)):
                for path in paths:
                    if isinstance(path, _PATHS):
                        record(_fsdecode(path))
        except (TypeError, ValueError):
            # The audited call itself reports a path that is not valid.
            return


def _paths(event: str, args: tuple[Any, ...]) -> tuple[Sequence[object], Sequence[object]]:
    """What an event may read, and what it may write."""
    if event == "open":
        return () if args[2] & _NOT_READING else args[:1], args[:1] if args[2] & _WRITING else ()
    if event == "exec":
        # A module with cached bytecode is run without its source being opened.
        return [getattr(args[0], "co_filename", None)], ()
    if event == "subprocess.Popen":
        return args[1] if isinstance(args[1], (list, tuple)) else (), ()
    if event == "sqlite3.connect":
        return args[:1], args[:1]
    # The last argument is a folder's descriptor, to which the path is relative, or else -1.
    return (), args[:2] if args[-1] == -1 else ()
