"""The parts of a snapshot that need the worker: exceptions, and frames with their locals."""

from __future__ import annotations

import collections
import itertools
import linecache
from collections.abc import Generator, Iterator
from types import FrameType
from typing import TypeVar

import pytest

from pytest_warden.features.debug import frames
from pytest_warden.features.debug.messages import SnapshotParts
from pytest_warden.features.debug.schema import Capture, Error, Frame, Source
from pytest_warden.runtime import reprs
from pytest_warden.worker.context import WorkerContext

T = TypeVar("T")

_MAX_EXCEPTIONS = 10
_MAX_FRAMES = 30
_MAX_LOCALS = 50
_LINES_AROUND = 5
_LONGEST_MESSAGE = 10_000


def describe_line(file: str, line: int, function: str) -> Frame:
    first = max(1, line - _LINES_AROUND)
    lines = linecache.getlines(file)[first - 1 : line + _LINES_AROUND]
    source: Source = {
        "first_line": first,
        "lines": [reprs.shorten(s.rstrip("\r\n"), 300) for s in lines],
    }
    return {"file": file, "line": line, "function": function, "source": source, "locals": None}


def trim_stack(places: list[T]) -> list[T]:
    """Drops the middle of a very deep stack, to show how a recursion began and how it ended."""
    if len(places) <= _MAX_FRAMES:
        return places
    return places[: _MAX_FRAMES // 3] + places[-_MAX_FRAMES * 2 // 3 :]


def _chain(error: BaseException) -> Iterator[tuple[str | None, BaseException]]:
    todo: collections.deque[tuple[str | None, BaseException]] = collections.deque([(None, error)])
    seen = set()
    while todo:
        relation, error = todo.popleft()
        if id(error) not in seen:
            seen.add(id(error))
            yield relation, error
            if error.__cause__ is not None:
                todo.append(("cause", error.__cause__))
            elif error.__context__ is not None and not error.__suppress_context__:
                todo.append(("context", error.__context__))
            if any(kind.__name__ == "BaseExceptionGroup" for kind in type(error).__mro__):
                todo.extend(("member", member) for member in error.exceptions)  # type: ignore[attr-defined]


class SnapshotBuilder:
    """Takes one snapshot."""

    def __init__(self, frame_filter: frames.FrameFilter) -> None:
        self._frame_filter, self._reprs = frame_filter, reprs.Reprs()

    def take(self, error: BaseException | None, places: list[frames.Place]) -> Capture:
        """``places`` are the frames at the stop. Related exceptions use their own tracebacks."""
        chain = list(itertools.islice(_chain(error), _MAX_EXCEPTIONS)) if error is not None else []
        with self._reprs.guarded():
            shown = self._frames(places)
            exceptions = [self._exception(*link) for link in chain]
        return {"frames": shown, "exceptions": exceptions, "secrets": [*self._reprs.seen_secrets]}

    def _exception(self, relation: str | None, error: BaseException) -> Error:
        described: Error = {
            "type": type(error).__qualname__,
            "message": self._reprs.text(error, str, _LONGEST_MESSAGE),
            "relation": relation,
        }
        if relation:
            described["frames"] = self._frames(frames.of_traceback(error.__traceback__))
        return described

    def _frames(self, places: list[frames.Place]) -> list[Frame]:
        return [self._frame(*place) for place in trim_stack(self._frame_filter.focus(places))[::-1]]

    def _frame(self, frame: FrameType, line: int) -> Frame:
        described = describe_line(frame.f_code.co_filename, line, frame.f_code.co_name)
        names = [(str(n), v) for n, v in list(frame.f_locals.items())]
        names = [(n, v) for n, v in names if not n.startswith(("@py", "__"))][:_MAX_LOCALS]
        described["locals"] = {name: self._reprs.named(name, value) for name, value in names}
        return described


class SnapshotPlugin:
    """Sends a snapshot ahead of each failure's report."""

    def __init__(self, worker: WorkerContext) -> None:
        self._worker = worker
        self._frame_filter = frames.FrameFilter(str(worker.config.rootpath))

    def _send(self, when: str, error: BaseException | None, places: list[frames.Place]) -> None:
        # The limit is for a repr that hangs in C, where nothing can interrupt it.
        with self._worker.clock_stopped(reprs.ALL_SECONDS * 3, for_debugger=False):
            parts = SnapshotBuilder(self._frame_filter).take(error, places)
            self._worker.send(SnapshotParts(when, parts))

    @pytest.hookimpl(tryfirst=True)
    def pytest_warden_hung(self, item: pytest.Item, frame: FrameType | None) -> None:
        self._send("hung", None, frames.of_hang(frame, item))

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if report.failed and call.excinfo and not self._worker.is_terminating():
            self._send(call.when, *frames.of_error(call.excinfo.value))
        return report

    def pytest_exception_interact(self, call: pytest.CallInfo[None]) -> None:
        if call.when == "collect" and call.excinfo:
            error = call.excinfo.value
            # pytest wraps an import error in one of its own, which has no frame of the project's.
            if isinstance(error, pytest.Collector.CollectError) and error.__cause__:
                error = error.__cause__
            self._send(f"collect {self._worker.collecting}", *frames.of_error(error))
