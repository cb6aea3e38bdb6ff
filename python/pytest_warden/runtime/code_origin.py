"""Whose code a file is: the project's, a library's or Python's own."""

from __future__ import annotations

import contextlib
import functools
import os
import re
import sys
from types import FrameType

_STANDARD_LIBRARY = os.path.dirname(os.__file__) + os.sep
_INSTALLED = re.compile(r"[/\\](?:site|dist)-packages[/\\]([^/\\.]+)")
_TEST_FILE = re.compile(r"[/\\](conftest|test_[^/\\]*|[^/\\]*_test)\.py$")
_NAME_END = re.compile(r"[/\\.]")
# The packages that call the project's code.
RUNNER = ("_pytest", "pluggy", "pytest_warden")
_IN_RUNNER = re.compile(rf"[/\\](?:{'|'.join(RUNNER)})[/\\]")


def package(frame: FrameType) -> str:
    """The top-level package or module whose code the frame runs."""
    return str(frame.f_globals.get("__name__", "")).partition(".")[0]


def is_runner_file(path: str) -> bool:
    """Whether the file belongs to pytest, pluggy or warden, wherever those are installed."""
    return _IN_RUNNER.search(path) is not None


def library_name(path: str) -> str:
    """The top-level package or module of an installed file, or of one of Python's own."""
    if installed := _INSTALLED.search(path):
        return installed[1]
    inner = path.removeprefix(_STANDARD_LIBRARY).removeprefix("<frozen ").strip("<>")
    return _NAME_END.split(inner)[0]


class CodeOrigin:
    """Classifies source files: ``kind(path)`` is ``project``, ``library`` or ``python``."""

    def __init__(self, rootdir: str) -> None:
        self.kind = functools.cache(self._classify)
        # tox installs the project itself. Listed now, since a test may patch the file system.
        self._folders: set[str] = set()
        for folder in (rootdir, os.path.join(rootdir, "src")):
            with contextlib.suppress(OSError), os.scandir(folder) as entries:
                self._folders.update(entry.name for entry in entries if entry.is_dir())

    def _classify(self, path: str) -> str:
        if installed := _INSTALLED.search(path):
            # --pyargs runs tests from among the installed packages.
            is_test = _TEST_FILE.search(path)
            return "project" if is_test or installed[1] in self._folders else "library"
        return "python" if path.startswith((_STANDARD_LIBRARY, "<")) else "project"

    def module_kind(self, module: object) -> str:
        file = object.__getattribute__(module, "__dict__").get("__file__")
        return self.kind(file) if isinstance(file, str) else "python"

    def is_projects_plugin(self, plugin: object) -> bool:
        module = sys.modules.get(getattr(plugin, "__module__", ""), plugin)
        return self.module_kind(module) == "project"

    def project_caller(self) -> FrameType | None:
        """The nearest frame of the project's code that has led to this call.

        What a library does while it is being imported is not attributed to the project.
        """
        frame: FrameType | None = sys._getframe(1)
        while frame and package(frame) == "pytest_warden":
            frame = frame.f_back
        while frame and package(frame) not in RUNNER:
            if self.kind(frame.f_code.co_filename) == "project":
                return frame
            if (
                frame.f_code.co_name == "<module>"
                or "importlib._bootstrap" in frame.f_code.co_filename
            ):
                break
            frame = frame.f_back
        return None
