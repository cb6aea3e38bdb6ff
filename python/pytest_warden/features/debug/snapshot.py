"""The parts of a snapshot that need the worker: exceptions, and frames with their locals."""

from __future__ import annotations

import collections
import itertools
import linecache
from collections.abc import Generator, Iterator
from types import FrameType
from typing import Any

import pytest

from pytest_warden.features.debug import frames, reprs
from pytest_warden.features.debug.messages import SnapshotParts
from pytest_warden.worker.context import WorkerContext

_EXCEPTIONS = 10
_FRAMES = 30
_LOCALS = 50
_LINES_AROUND = 5
_LONGEST_MESSAGE = 10_000


def describe_line(file: str, line: int, function: str) -> dict[str, Any]:
    first = max(1, line - _LINES_AROUND)
    lines = linecache.getlines(file)[first - 1 : line + _LINES_AROUND]
    source = {"first_line": first, "lines": [reprs.shorten(s.rstrip("\r\n"), 300) for s in lines]}
    return {"file": file, "line": line, "function": function, "source": source, "locals": None}


def ends(places: list[Any]) -> list[Any]:
    """Of a deep recursion, how it began and how it ended."""
    return (
        places if len(places) <= _FRAMES else places[: _FRAMES // 3] + places[-_FRAMES * 2 // 3 :]
    )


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

    def take(self, error: BaseException | None, places: list[frames.Place]) -> dict[str, Any]:
        """``places`` are those of the stop. The error's causes bring their own."""
        chain = list(itertools.islice(_chain(error), _EXCEPTIONS)) if error is not None else []
        with self._reprs.guarded():
            shown = self._frames(places)
            exceptions = [self._exception(*link) for link in chain]
        return {"frames": shown, "exceptions": exceptions, "secrets": [*self._reprs.seen_secrets]}

    def _exception(self, relation: str | None, error: BaseException) -> dict[str, Any]:
        described: dict[str, Any] = {
            "type": type(error).__qualname__,
            "message": self._reprs.text(error, str, _LONGEST_MESSAGE),
            "relation": relation,
        }
        if relation:
            described["frames"] = self._frames(frames.of_traceback(error.__traceback__))
        return described

    def _frames(self, places: list[frames.Place]) -> list[dict[str, Any]]:
        return [self._frame(*place) for place in ends(self._frame_filter.focus(places))[::-1]]

    def _frame(self, frame: FrameType, line: int) -> dict[str, Any]:
        described = describe_line(frame.f_code.co_filename, line, frame.f_code.co_name)
        names = [(str(n), v) for n, v in list(frame.f_locals.items())]
        names = [(n, v) for n, v in names if not n.startswith(("@py", "__"))][:_LOCALS]
        described["locals"] = {name: self._reprs.named(name, value) for name, value in names}
        return described


class SnapshotPlugin:
    """Sends a snapshot ahead of each failure's report."""

    def __init__(self, worker: WorkerContext) -> None:
        self._worker = worker
        self._frame_filter = frames.FrameFilter(str(worker.config.rootpath))

    def _send(self, when: str, error: BaseException | None, places: list[frames.Place]) -> None:
        # The limit is for a repr that hangs in C, where nothing can break into it.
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
