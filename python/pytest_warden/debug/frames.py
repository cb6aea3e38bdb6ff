"""Which frames a person debugging a test wants to see."""

from __future__ import annotations

import traceback
from types import FrameType, TracebackType

from pytest_warden.worker.culprits import Culprits, package

# A frame, with the line that matters in it. A frame that has ended stands at its last line.
Place = tuple[FrameType, int]

_RUNNER = ("_pytest", "pluggy", "pytest_warden")


def of_traceback(first: TracebackType | None) -> list[Place]:
    return [(frame, line or 0) for frame, line in traceback.walk_tb(first)]


def of_stack(frame: FrameType | None) -> list[Place]:
    """Outermost first, from where pytest last handed over control."""
    places: list[Place] = []
    while frame and not (places and package(frame) in ("_pytest", "pytest_warden")):
        if package(frame) not in _RUNNER:
            places.append((frame, frame.f_lineno or 0))
        frame = frame.f_back
    return places[::-1]


def as_traceback(places: list[Place]) -> TracebackType | None:
    linked = None
    for frame, line in reversed(places):
        linked = TracebackType(linked, frame, frame.f_lasti, line)
    return linked


class Lens:
    def __init__(self, rootdir: str, libraries: bool = False) -> None:
        self._kind, self._libraries = Culprits(rootdir).kind, libraries

    def is_library(self, frame: FrameType) -> bool:
        return self._kind(frame.f_code.co_filename) != "project"

    def shows(self, frame: FrameType) -> bool:
        if package(frame) in _RUNNER or frame.f_code.co_filename.startswith("<frozen"):
            return False
        return self._libraries or not self.is_library(frame)

    def focus(self, places: list[Place]) -> list[Place]:
        """Where the project has no frame, as when a library's fixture fails, the others stay."""
        shown = [place for place in places if self.shows(place[0])]
        return shown or [place for place in places if package(place[0]) not in _RUNNER] or places
