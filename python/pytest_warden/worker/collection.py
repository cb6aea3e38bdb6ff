"""Collection in a worker. The controller shows the result of the first worker to finish."""

from __future__ import annotations

import functools
import warnings

import pytest

from pytest_warden import _native
from pytest_warden.config.settings import NARROWING
from pytest_warden.protocol import codec, wire
from pytest_warden.protocol.engine import CollectedSuite
from pytest_warden.protocol.messages import CollectionSummary, Importing, Location, ReportData
from pytest_warden.pytest_api import cache, parser, terminal
from pytest_warden.runtime import reports
from pytest_warden.runtime.precompile import Precompiler
from pytest_warden.worker import order, suite
from pytest_warden.worker.state import WorkerState

_PROGRESS_SECONDS = 0.25
# -m commonly keeps most tests, so it is safe to expect one in this many to remain.
_MARK_FILTER = 20


class Collection:
    """Gathers what pytest shows of a collection, and passes warnings on."""

    def __init__(self, worker: WorkerState) -> None:
        self._worker = worker
        self._config = worker.config
        self._items = 0
        self._files: set[str] = set()
        # What the last progress message said, and when it was sent.
        self._sent_units = 0
        self._sent_at = 0.0
        self._reports: list[ReportData] = []
        self._deselected: list[str] = []
        self._warnings: list[bytes] = []
        self.is_sent = False

    pytest_itemcollected = staticmethod(order.record)

    def pytest_collectstart(self, collector: pytest.Collector) -> None:
        self._worker.collecting = collector.nodeid
        if isinstance(collector, pytest.File):
            self._worker.send(Importing(collector.nodeid))
        if isinstance(collector, pytest.Module) and collector.path.suffix == ".py":
            self._precompiler.before_import(collector.path)

    @functools.cached_property
    def _precompiler(self) -> Precompiler:
        return Precompiler(self._config, self._worker.link.folder)

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if self._worker.is_single and (reporter := terminal.reporter(self._config)):
            terminal.count_collected(reporter, report)
        if not report.passed:
            self._reports.append(reports.serialise(self._config, report))
        if items := sum(hasattr(node, "runtest") for node in report.result):
            self._items += items
            self._files.add(report.nodeid.partition("::")[0])
            units = min(self._units(), self._worker.input.workers)
            now = _native.monotonic()
            if units > self._sent_units or now > self._sent_at + _PROGRESS_SECONDS:
                self._sent_units = units
                self._sent_at = now
                self._worker.link.collecting(self._items, units)

    def _units(self) -> int:
        """A low estimate of the tests or files to schedule, by which workers are started early."""
        option = self._config.option
        if any(getattr(option, name, None) for name in NARROWING):
            return 0
        units = self._items if self._worker.input.dist == "test" else len(self._files)
        return units // _MARK_FILTER if option.markexpr else units

    def pytest_deselected(self, items: list[pytest.Item]) -> None:
        # testmon passes stand-ins for the tests of files that it has not let pytest collect.
        self._deselected.extend(getattr(item, "nodeid", "") for item in items)

    def pytest_warning_recorded(
        self, warning_message: warnings.WarningMessage, when: str, nodeid: str, location: Location
    ) -> None:
        warning = codec.encode_whole(
            reports.serialise_warning(warning_message, when, nodeid, location)
        )
        if self.is_sent:
            self._worker.link.forward(warning)
        else:
            self._warnings.append(warning)

    def describe(self, session: pytest.Session) -> CollectedSuite | None:
        """The tests for the engine to schedule, or ``None`` if plain pytest would run none."""
        errors = session.testsfailed and not self._config.option.continue_on_collection_errors
        if errors or not session.items or self._config.option.collectonly:
            return None
        return suite.describe(
            self._config,
            session.items,
            self._worker.input.dist,
            is_portable=bool(self._worker.node),
        )

    def send(self, session: pytest.Session, tests: CollectedSuite | None) -> _native.Reply:
        """Sends the collection, and returns the engine's reply on what to do next."""
        self.is_sent = True
        config = self._config
        items = getattr(session, "items", [])
        lines = config.hook.pytest_report_collectionfinish(
            config=config, start_path=config.invocation_params.dir, items=items
        )
        summary = CollectionSummary(
            ids=[wire.relocated(str(item.nodeid)) for item in items],
            items=self._items + self._worker.uncollected,
            deselected=self._deselected + [""] * self._worker.uncollected,
            reports=self._reports,
            warnings=self._warnings,
            lines=wire.plain(lines),
            ini_names=parser.ini_names(config),
            cache_state=cache.state(config),
        )
        self._worker.link.collected(tests, codec.encode_whole(summary))
        return self._worker.link.await_reply()
