"""pytest-cov on a cluster: a worker sends what it measures, since its files may vanish with it."""

from __future__ import annotations

import collections
import contextlib
import functools
import glob
import os
from collections.abc import Generator
from typing import Any, NamedTuple

import coverage
import pytest

from pytest_warden.protocol.codec import Message, message
from pytest_warden.worker.context import WorkerContext

# Lines or arcs, keyed by (CoverageData method, context) and then by file.
_Measured = collections.defaultdict[tuple[str, str | None], dict[str, set[object]]]


@message("coverage data")
class NewCoverage(NamedTuple):
    """What a worker has measured since its last message."""

    # The method of CoverageData that adds this data.
    method: str
    context: str | None
    by_file: dict[str, set[object]]


class Sender:
    """In a worker: sends newly measured lines and arcs to the controller."""

    def __init__(self, worker: WorkerContext) -> None:
        self._worker = worker
        self._sent: _Measured = collections.defaultdict(dict)
        self._data: Any = None

    def follow(self, data: Any) -> None:
        """From here on, all that is added to this ``CoverageData`` goes to the controller too."""
        if data is not self._data:
            self._data = data
            for method in ("add_lines", "add_arcs"):
                original = getattr(data, method)
                setattr(data, method, functools.partial(self._add, data, method, original))
            data.add_file_tracers = functools.partial(self._add_tracers, data.add_file_tracers)

    def _add(self, data: Any, method: str, add: Any, measured: dict[str, Any]) -> None:
        add(measured)
        # Marks the data file as a worker's, for pytest_sessionfinish.
        (self._worker.run_folder / os.path.basename(data.data_filename())).touch()
        self._send(method, data._current_context, measured)

    def _add_tracers(self, add: Any, tracers: dict[str, str]) -> None:
        add(tracers)
        self._send(
            "add_file_tracers", None, {file: [name] for file, name in tracers.items() if name}
        )

    def _send(self, method: str, context: str | None, measured: dict[str, Any]) -> None:
        sent = self._sent[method, context]
        unsent = {
            file: set(items) - sent.setdefault(file, set()) for file, items in measured.items()
        }
        if unsent := {file: items for file, items in unsent.items() if items}:
            for file, items in unsent.items():
                sent[file] |= items
            self._worker.send(NewCoverage(method, context, unsent))

    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self) -> None:
        """Sends the data files that belong to no worker: the tests' subprocesses wrote them."""
        if self._data is None:
            return
        for path in glob.glob(f"{glob.escape(self._data.base_filename())}.*"):
            if not (self._worker.run_folder / os.path.basename(path)).exists():
                with contextlib.suppress(coverage.CoverageException):
                    self._send_file(coverage.CoverageData(path))

    def _send_file(self, data: Any) -> None:
        data.read()
        method, read = ("add_arcs", data.arcs) if data.has_arcs() else ("add_lines", data.lines)
        for context in data.measured_contexts():
            data.set_query_context(context)
            self._send(method, context, {file: read(file) or () for file in data.measured_files()})


class Receiver:
    """In the controller: gathers the workers' data, and writes a data file for pytest-cov."""

    def __init__(self, data_file: str) -> None:
        self._data_file = data_file
        self._measured: _Measured = collections.defaultdict(dict)

    def pytest_warden_message(self, message: Message) -> None:
        if isinstance(message, NewCoverage):
            method, context, unsent = message
            for file, items in unsent.items():
                self._measured[method, context].setdefault(file, set()).update(items)

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtestloop(self) -> Generator[None, object, object]:
        """Writes the data file just before pytest-cov combines the files."""
        try:
            return (yield)
        finally:
            data = coverage.CoverageData(self._data_file, suffix=True)
            tracers = self._measured.pop(("add_file_tracers", None), {})
            for (method, context), files in self._measured.items():
                data.set_context(context)
                getattr(data, method)(files)
            data.add_file_tracers({file: min(map(str, names)) for file, names in tracers.items()})
            data.write()
