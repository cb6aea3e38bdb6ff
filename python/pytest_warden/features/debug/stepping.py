"""A trace function that stops at breakpoints, after steps and at raises."""

from __future__ import annotations

import functools
import os
import sys
import threading
from collections.abc import Callable
from types import FrameType
from typing import Any

from pytest_warden.features.debug.frames import FrameFilter, of_stack
from pytest_warden.features.debug.schema import Breakpoint

_FLOW_CONTROL = (StopIteration, StopAsyncIteration, GeneratorExit)


@functools.cache
def _canonical(file: str) -> str:
    return os.path.normcase(os.path.realpath(file))


class Stepper:
    """Traces the test's threads, and calls ``stop`` wherever the agent wants to stop."""

    def __init__(
        self,
        frame_filter: FrameFilter,
        breakpoints: list[Breakpoint],
        stop: Callable[[str, FrameType, BaseException | None], str],
    ) -> None:
        """``stop`` returns how to go on: ``resume``, ``over``, ``into`` or ``out``."""
        self._frame_filter, self._stop = frame_filter, stop
        self._conditions: dict[str, dict[int, str | None]] = {}
        for point in breakpoints:
            lines = self._conditions.setdefault(_canonical(point["file"]), {})
            lines[point["line"]] = point["condition"]
        self.stops_at_raises = False
        self._raised: BaseException | None = None
        self._step = "resume"
        self._step_frame: FrameType | None = None
        self._thread = 0

    def install(self) -> None:
        threading.settrace(self._trace)
        sys.settrace(self._trace)

    def _trace(self, frame: FrameType, event: str, argument: Any) -> Any:
        lines = self._conditions.get(_canonical(frame.f_code.co_filename), {})
        shown = self._frame_filter.shows(frame)
        step = self._step if threading.get_ident() == self._thread else "resume"
        if event == "call":
            return self._trace if lines or shown else None
        if event == "line":
            if frame.f_lineno in lines and _is_condition_met(lines[frame.f_lineno], frame):
                self._stop_at("breakpoint", frame)
            elif shown and (step == "into" or (step == "over" and frame is self._step_frame)):
                self._stop_at("step", frame)
        elif event == "return" and frame is self._step_frame and step != "resume":
            self._step = "into"
        elif event == "exception" and shown and self.stops_at_raises:
            error = argument[1]
            if error is not self._raised and not issubclass(argument[0], _FLOW_CONTROL):
                self._raised = error
                self._stop_at("raise", frame, error)
        return self._trace

    def _stop_at(self, kind: str, frame: FrameType, error: BaseException | None = None) -> None:
        self._step = self._stop(kind, frame, error)
        self._step_frame, self._thread = frame, threading.get_ident()

    def break_in(self, frame: FrameType) -> None:
        """Stops for ``breakpoint()``, and then starts tracing, which may have been off."""
        self._stop_at("breakpoint", frame)
        self.install()
        for each, _ in of_stack(frame):
            each.f_trace = self._trace

    def forget_step(self) -> None:
        self._step, self._step_frame = "resume", None


def _is_condition_met(condition: str | None, frame: FrameType) -> bool:
    try:
        return not condition or bool(eval(condition, frame.f_globals, frame.f_locals))
    except Exception:
        # Not stopping would hide the mistake in the condition.
        return True
