"""In a node's worker: logging what the tests look for and do not find.

A test may skip, or have fewer parameters, without some file, module or program. The hub fails the
run if the controller's machine has what was logged here.
"""

from __future__ import annotations

import errno
import functools
import os
import pathlib
import shutil
import sys
import threading
from collections.abc import Callable
from types import FrameType
from typing import Any

from pytest_warden import _native
from pytest_warden.runtime import audit
from pytest_warden.runtime.code_origin import package

LOG_FILE = "lookups"
# Modules that look for whatever their caller names.
_FILE_HELPERS = ("os", "genericpath", "posixpath", "ntpath", "pathlib", "glob", "pytest_warden")
_IMPORT_HELPERS = ("importlib", "_frozen_importlib", "pytest_warden")
# What these hold describes a machine, and differs on each.
_SYSTEM = ("/proc/", "/sys/", "/dev/")
# Bound now, so that neither the wrappers nor a test's patches reach it.
_stat = os.stat


def mirror_of(run_folder: pathlib.Path) -> pathlib.Path:
    """The node's folder that stands for the root of the controller's file system."""
    return run_folder.with_name("files")


class _Wrapper:
    """Calls a function, and reports its first argument when it finds nothing.

    Like a built-in function, this does not become a method when a class stores it.
    """

    def __init__(self, owner: Any, name: str, on_failure: Callable[[Any], None]) -> None:
        self._function, self._on_failure = getattr(owner, name), on_failure
        functools.update_wrapper(self, self._function)
        self.__module__ = owner.__name__
        setattr(owner, name, self)
        for able in (
            *(os.supports_fd, os.supports_dir_fd),
            *(os.supports_follow_symlinks, os.supports_effective_ids),
        ):
            if self._function in able:
                able.add(self)

    def __reduce__(self) -> str:
        return str(self._function.__name__)

    def __call__(self, *args: Any, **options: Any) -> Any:
        __tracebackhide__ = True
        result = None
        try:
            result = self._function(*args, **options)
            return result
        finally:
            if not result and args and options.get("dir_fd") is None:
                self._on_failure(args[0])


class LookupLog:
    """Watches files, imports and ``shutil.which``. ``lookups.rs`` reads the log."""

    def __init__(self, run_folder: pathlib.Path, rootdir: pathlib.Path) -> None:
        self._log, self._mirror = str(run_folder / LOG_FILE), str(mirror_of(run_folder))
        self._home, self._root = f"{run_folder.parent}{os.sep}", f"{rootdir}{os.sep}"
        self._logged: set[bytes] = set()
        self._thread = threading.local()

    def install(self) -> None:
        audit.listen(("open", "os.listdir", "os.scandir"), self._on_event)
        # These functions raise no audit event.
        for name in ("stat", "lstat", "access"):
            _Wrapper(os, name, self._on_missing_path)
        _Wrapper(shutil, "which", self._on_missing_program)
        # The pathlib of Python 3.10 has its own reference.
        if accessor := getattr(pathlib, "_NormalAccessor", None):
            accessor.stat = os.stat
        sys.meta_path.append(self)

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        """As the last finder, this is asked only for modules that the others have not found."""
        if path is None and self._is_asked_by_project(_IMPORT_HELPERS):
            later = sys.meta_path[sys.meta_path.index(self) + 1 :] if self in sys.meta_path else []
            if not any(hasattr(each, "find_spec") and each.find_spec(name, None) for each in later):
                self._append(b"m", name)

    def _on_event(self, event: str, args: tuple[Any, ...]) -> None:
        __tracebackhide__ = True
        path, flags = args[0], args[2] if event == "open" else 0
        if not isinstance(path, (str, bytes, os.PathLike)) or flags & (os.O_WRONLY | os.O_TRUNC):
            return
        try:
            modified = _stat(path).st_mtime
        except (OSError, ValueError):
            if not flags & os.O_CREAT:
                self._on_missing_path(path)
            return
        if event != "open":
            # A folder above the rootdir has only the way to the rootdir in it.
            if self._is_asked_by_project() and (real := self._resolve(path)):
                is_above = self._root.startswith(real + os.sep) and self._root != real + os.sep
                if is_above and real.startswith(self._mirror):
                    self._append(b"p", real.removeprefix(self._mirror) or os.sep)
        elif modified == _native.ProjectCopy.PLACEHOLDER_SECONDS:
            name = self._resolve(path).removeprefix(self._root).replace(os.sep, "/")
            self._append(b"w", name)
            raise OSError(errno.EIO, "git ignores this file, so it was not sent to the node", name)

    def _on_missing_path(self, path: object) -> None:
        if getattr(self._thread, "is_resolving", False):
            return
        if not isinstance(path, (str, bytes, os.PathLike)):
            return
        # Libraries try many paths. Those count only where the node's copy is sure to differ.
        is_projects = self._is_asked_by_project()
        if not (is_projects or self._is_beside_project(self._resolve(path, os.path.abspath))):
            return
        real = self._resolve(path)
        if real.startswith(self._mirror + os.sep):
            self._append(b"p", real.removeprefix(self._mirror))
        elif real and not real.startswith((self._home, *_SYSTEM)) and not _exists(real):
            self._append(b"p", self._resolve(path, os.path.abspath))

    def _on_missing_program(self, name: object) -> None:
        if isinstance(name, str) and self._is_asked_by_project():
            self._append(b"x", name)

    def _is_beside_project(self, path: str) -> bool:
        return path.startswith(self._mirror + os.sep) and not path.startswith(self._root)

    def _resolve(self, path: Any, how: Callable[[str], str] = os.path.realpath) -> str:
        """The absolute path, or an empty text if there is none."""
        self._thread.is_resolving = True
        try:
            return str(how(os.fsdecode(path)))
        except Exception:  # A test may have patched anything that this calls.
            return ""
        finally:
            self._thread.is_resolving = False

    def _is_asked_by_project(self, helpers: tuple[str, ...] = _FILE_HELPERS) -> bool:
        frame: FrameType | None = sys._getframe(1)
        while frame and package(frame) in helpers:
            frame = frame.f_back
        if frame is None:
            return False
        code = frame.f_code
        return code.co_name == "importorskip" or code.co_filename.startswith(self._root)

    def _append(self, kind: bytes, name: str) -> None:
        record = kind + os.fsencode(name).replace(b"\0", b"") + b"\0"
        if record not in self._logged:
            # Native, so that no audit hook takes this for a side effect of the project's code.
            _native.append_lookup(self._log, record)
            self._logged.add(record)


def _exists(path: str) -> bool:
    try:
        _stat(path)
    except (OSError, ValueError):
        return False
    return True
