"""In a node's worker: logging what the tests look for and do not find.

A test may skip, or have fewer parameters, without some file or module. The hub fails the run if the
controller's machine has what was logged here.
"""

from __future__ import annotations

import contextlib
import importlib.util
import os
import sys
import traceback
from collections.abc import Generator
from pathlib import Path
from types import FrameType
from typing import Any

import pytest

from pytest_warden import _native
from pytest_warden.runtime import audit
from pytest_warden.runtime.code_origin import package

LOG_FILE = "lookups"
# Packages that look for whatever their caller names.
_HELPERS = ("os", "pathlib", "glob", "pytest_warden")
# pathlib does not try to list a folder that is not there.
_GLOBS = ("pathlib.Path.glob", "pathlib.Path.rglob")
_ENCODING = (sys.getfilesystemencoding(), sys.getfilesystemencodeerrors())
# Linux tells the node of every read, by any process.
_ARE_READS_WATCHED = sys.platform == "linux"


def mirror_of(run_folder: Path) -> Path:
    """The node's folder that stands for the root of the controller's file system."""
    return run_folder.with_name("files")


class LookupRecorder:
    """Turns audit events, and the skips of ``importorskip``, into entries of the lookup log."""

    def __init__(self, run_folder: Path, rootdir: Path) -> None:
        self._log = _native.LookupLog(run_folder / LOG_FILE, mirror_of(run_folder), rootdir)
        self._root = f"{rootdir}{os.sep}"
        # An audit event does not say whether its import succeeds, so these are checked later.
        self._imported: set[str] = set()

    def start(self) -> None:
        audit.listen(("open", "os.listdir", "os.scandir", *_GLOBS), self._on_path)
        audit.listen(("import",), self._on_import)

    def _on_path(self, event: str, args: tuple[Any, ...]) -> None:
        path, flags = args[0], args[2] if event == "open" else os.O_RDONLY
        if event in _GLOBS:
            path = str(path)
        if isinstance(path, str):
            with contextlib.suppress(UnicodeError):
                path = str.encode(path, *_ENCODING)
        if not isinstance(path, bytes):
            return
        if flags & os.O_TRUNC and flags & os.O_CREAT and not flags & os.O_EXCL:
            self._log.overwrite(path)
        if flags & (os.O_TRUNC | os.O_APPEND | os.O_EXCL):
            return
        # A write in place keeps the rest of the file, which a placeholder lacks.
        if flags & (os.O_WRONLY | os.O_RDWR) or not _ARE_READS_WATCHED:
            self._log.need_contents(path)
        if not flags & os.O_CREAT and self._is_asked_by_project():
            self._log.need_path(path)

    def _on_import(self, event: str, args: tuple[Any, ...]) -> None:
        if self._is_asked_by_project():
            self._imported.add(args[0])

    def _is_asked_by_project(self) -> bool:
        """Libraries try many paths and modules that they can do without."""
        frame: FrameType | None = sys._getframe(1)
        while frame and package(frame) in _HELPERS:
            frame = frame.f_back
        return frame is not None and frame.f_code.co_filename.startswith(self._root)

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(
        self,
    ) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
        report = yield
        if call := getattr(report, "call", None):
            self._note_importorskip(call)
        self._log_missing_modules()
        return report

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_makereport(self, call: pytest.CallInfo[None]) -> None:
        self._note_importorskip(call)
        # Until then, the test's fixtures may have changed how imports work.
        if call.when == "teardown":
            self._log_missing_modules()

    def _note_importorskip(self, call: pytest.CallInfo[Any]) -> None:
        """``importorskip`` uses ``importlib.import_module``, which raises no audit event."""
        if call.excinfo and call.excinfo.errisinstance(pytest.skip.Exception):
            for frame, _ in traceback.walk_tb(call.excinfo.tb):
                if (package(frame), frame.f_code.co_name) == ("_pytest", "importorskip"):
                    self._imported.add(frame.f_locals["modname"])

    def _log_missing_modules(self) -> None:
        while self._imported:
            name = self._imported.pop().partition(".")[0]
            # A finder of the project's may refuse a module on purpose, and does so locally too.
            with contextlib.suppress(Exception):
                if name not in sys.modules and importlib.util.find_spec(name) is None:
                    self._log.need_module(name)
