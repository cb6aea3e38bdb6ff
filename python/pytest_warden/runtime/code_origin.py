"""Whose code a file is: the project's, a library's or Python's own."""

from __future__ import annotations

import functools
import os
import re
import sys
from types import FrameType

_STANDARD_LIBRARY = os.path.dirname(os.__file__) + os.sep
_INSTALLED = re.compile(r"[/\\](?:site|dist)-packages[/\\]([^/\\.]+)")
_TEST_FILE = re.compile(r"conftest\.py|test_.*\.py|.*_test\.py")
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
    return re.split(r"[/\\.]", inner)[0]


class CodeOrigin:
    """Classifies source files: ``kind(path)`` is ``project``, ``library`` or ``python``."""

    def __init__(self, rootdir: str) -> None:
        self._rootdir = rootdir
        self.kind = functools.cache(self._classify)
        self._is_projects = functools.cache(self._has_folder)

    def _classify(self, path: str) -> str:
        if installed := _INSTALLED.search(path):
            # --pyargs runs tests from among the installed packages.
            is_test = _TEST_FILE.fullmatch(os.path.basename(path))
            return "project" if is_test or self._is_projects(installed[1]) else "library"
        return "python" if path.startswith((_STANDARD_LIBRARY, "<")) else "project"

    def _has_folder(self, name: str) -> bool:
        """Whether the project has a package of this name. tox installs the project itself."""
        return any(os.path.isdir(os.path.join(self._rootdir, src, name)) for src in ("", "src"))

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
