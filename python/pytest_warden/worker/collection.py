"""Collection in a worker. The first to finish tells the controller what pytest would have."""

from __future__ import annotations

import warnings

import pytest

from pytest_warden import _native
from pytest_warden.config.settings import NARROWING
from pytest_warden.protocol import codec, wire
from pytest_warden.protocol.engine import CollectedSuite
from pytest_warden.protocol.messages import CollectionSummary, Importing, Location, ReportData
from pytest_warden.pytest_api import cache, parser, terminal
from pytest_warden.runtime import reports
from pytest_warden.worker import order, suite
from pytest_warden.worker.state import WorkerState

_PROGRESS_SECONDS = 0.25
# -m commonly keeps most tests, so one in this many is counted on.
_MARK_FILTER = 20


class Collection:
    """Gathers what pytest shows of a collection, and passes warnings on."""

    def __init__(self, worker: WorkerState) -> None:
        self._worker = worker
        self._config = worker.config
        self._items = 0
        self._files: set[str] = set()
        self._told = (0, 0.0)
        self._reports: list[ReportData] = []
        self._deselected: list[str] = []
        self._warnings: list[bytes] = []
        self.is_sent = False

    pytest_itemcollected = staticmethod(order.record)

    def pytest_collectstart(self, collector: pytest.Collector) -> None:
        self._worker.collecting = collector.nodeid
        if isinstance(collector, pytest.File):
            self._worker.send(Importing(collector.nodeid))

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if self._worker.is_single and (reporter := terminal.reporter(self._config)):
            terminal.count_collected(reporter, report)
        if not report.passed:
            self._reports.append(reports.serialise(self._config, report))
        if items := sum(hasattr(node, "runtest") for node in report.result):
            self._items += items
            self._files.add(report.nodeid.partition("::")[0])
            units, now = min(self._units(), self._worker.input.workers), _native.monotonic()
            if units > self._told[0] or now > self._told[1] + _PROGRESS_SECONDS:
                self._told = (units, now)
                self._worker.link.collecting(self._items, units)

    def _units(self) -> int:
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
        """``None`` when plain pytest would run no test."""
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
        """Returns what the engine wants of this worker next."""
        self.is_sent = True
        config, items = self._config, getattr(session, "items", [])
        lines = config.hook.pytest_report_collectionfinish(
            config=config, start_path=config.invocation_params.dir, items=items
        )
        summary = CollectionSummary(
            ids=[wire.relocated(str(item.nodeid)) for item in items],
            items=self._items,
            deselected=self._deselected,
            reports=self._reports,
            warnings=self._warnings,
            lines=wire.plain(lines),
            ini_names=parser.ini_names(config),
            cache_state=cache.state(config),
        )
        self._worker.link.collected(tests, codec.encode_whole(summary))
        return self._worker.link.await_reply()
