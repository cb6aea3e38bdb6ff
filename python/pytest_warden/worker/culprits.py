"""Whose code is on the stack: the project's, a library's or Python's own."""

from __future__ import annotations

import functools
import itertools
import os
import re
import sys
from collections.abc import Iterator
from types import FrameType

_STANDARD_LIBRARY = os.path.dirname(os.__file__) + os.sep
_INSTALLED = re.compile(r"[/\\](?:site|dist)-packages[/\\]([^/\\.]+)")
_TEST_FILE = re.compile(r"conftest\.py|test_.*\.py|.*_test\.py")


def package(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__", "")).partition(".")[0]


def place(frame: FrameType | None) -> tuple[str, int] | None:
    return (frame.f_code.co_filename, frame.f_lineno) if frame else None


class Culprits:
    def __init__(self, rootdir: str) -> None:
        self._rootdir = rootdir
        self.kind = functools.cache(self._classify)

    def _classify(self, path: str) -> str:
        kind = self.kind_by_place(path)
        # --pyargs runs tests from among the installed packages.
        is_test = kind == "library" and _TEST_FILE.fullmatch(os.path.basename(path))
        return "project" if is_test else kind

    def kind_by_place(self, path: str) -> str:
        if installed := _INSTALLED.search(path):
            # tox installs the project itself.
            homes = (os.path.join(self._rootdir, src, installed[1]) for src in ("", "src"))
            return "project" if any(map(os.path.isdir, homes)) else "library"
        return "python" if path.startswith((_STANDARD_LIBRARY, "<")) else "project"

    def _frames(self) -> Iterator[tuple[FrameType, str]]:
        frame: FrameType | None = sys._getframe(1)
        while frame and package(frame) == "pytest_warden":
            frame = frame.f_back
        while frame:
            yield frame, self.kind(frame.f_code.co_filename)
            frame = frame.f_back

    def asker(self) -> FrameType | None:
        """The nearest frame outside the standard library."""
        return next((frame for frame, kind in self._frames() if kind != "python"), None)

    def is_within(self, module: str) -> bool:
        """Whether the call came through this module of the standard library."""
        inner = itertools.takewhile(lambda pair: pair[1] == "python", self._frames())
        return any(package(frame) == module for frame, _ in inner)

    def direct_caller(self) -> FrameType | None:
        """The calling frame, if it is the project's."""
        frame, kind = next(self._frames())
        return frame if kind == "project" else None

    def project_caller(self) -> FrameType | None:
        """The project's frame on whose behalf this runs. A library's import is on its own."""
        for frame, kind in self._frames():
            if package(frame) in ("_pytest", "pluggy", "pytest_warden"):
                break
            if kind == "project":
                return frame
            if frame.f_code.co_name == "<module>":
                break
        return None
