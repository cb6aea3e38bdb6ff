"""Which frames a person debugging a test wants to see."""

from __future__ import annotations

import inspect
import traceback
from types import FrameType, TracebackType
from typing import Any

import pytest

from pytest_warden.runtime.code_origin import RUNNER, CodeOrigin, package
from pytest_warden.runtime.suspended import task_frames

# A frame, with the line that matters in it. A finished frame's own f_lineno is its last line.
Place = tuple[FrameType, int]


def of_traceback(first: TracebackType | None) -> list[Place]:
    return [(frame, line or 0) for frame, line in traceback.walk_tb(first)]


def of_stack(frame: FrameType | None) -> list[Place]:
    """Outermost first, from where pytest last handed over control."""
    places: list[Place] = []
    while frame and not (places and package(frame) in ("_pytest", "pytest_warden")):
        if package(frame) not in RUNNER:
            places.append((frame, frame.f_lineno or 0))
        frame = frame.f_back
    return places[::-1]


def of_hang(frame: FrameType | None, item: pytest.Item) -> list[Place]:
    """The hung test's frames. A waiting async test is found in its task, not on the stack."""
    own = getattr(inspect.unwrap(getattr(item, "function", item)), "__code__", None)  # type: ignore[arg-type]
    stack = of_stack(frame)
    if all(each.f_code is not own for each, _ in stack):
        for _, waiting in task_frames():
            if any(each.f_code is own for each in waiting):
                return [(each, each.f_lineno or 0) for each in waiting]
    return stack


def of_error(error: BaseException) -> tuple[BaseException, list[Place]]:
    """doctest wraps what an example raises, and gives no message for a wrong value."""
    if type(error).__module__ in ("doctest", "_pytest.doctest"):
        failure: Any = getattr(error, "failures", [error])[0]
        if hasattr(failure, "exc_info"):
            return failure.exc_info[1], of_traceback(failure.exc_info[2])
        if hasattr(failure, "got"):
            source, want = failure.example.source.strip(), failure.example.want
            return AssertionError(f"{source} gave {failure.got!r}, not {want!r}"), []
    return error, of_traceback(error.__traceback__)


def as_traceback(places: list[Place]) -> TracebackType | None:
    linked = None
    for frame, line in reversed(places):
        linked = TracebackType(linked, frame, frame.f_lasti, line)
    return linked


class FrameFilter:
    """Selects the project's frames, and optionally those of libraries."""

    def __init__(self, rootdir: str, libraries: bool = False) -> None:
        self._kind, self._libraries = CodeOrigin(rootdir).kind, libraries

    def is_library(self, frame: FrameType) -> bool:
        return self._kind(frame.f_code.co_filename) != "project"

    def shows(self, frame: FrameType) -> bool:
        if package(frame) in RUNNER or frame.f_code.co_filename.startswith("<frozen"):
            return False
        return self._libraries or not self.is_library(frame)

    def focus(self, places: list[Place]) -> list[Place]:
        """The frames to show. If none is the project's, as in a library's fixture, keeps others."""
        shown = [place for place in places if self.shows(place[0])]
        return shown or [place for place in places if package(place[0]) not in RUNNER] or places
