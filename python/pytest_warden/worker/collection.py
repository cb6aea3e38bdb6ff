"""Collection in a worker. The first to finish tells the controller what pytest would have."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import pytest

from pytest_warden import _native, wire
from pytest_warden.controller.discovery import NARROWING
from pytest_warden.private import cache, parser, terminal
from pytest_warden.worker import order, reports
from pytest_warden.worker.suite import Suite

if TYPE_CHECKING:
    from pytest_warden.worker.session import Worker

_PROGRESS_SECONDS = 0.25
# -m commonly keeps most tests, so one in this many is counted on.
_MARK_FILTER = 20


class Collection:
    def __init__(self, worker: Worker) -> None:
        self._worker = worker
        self._config = worker.config
        self._items = 0
        self._files: set[str] = set()
        self._told = (0, 0.0)
        self._reports: list[dict[str, Any]] = []
        self._deselected: list[str] = []
        self.warnings: list[Any] = []
        self.is_sent = False

    pytest_itemcollected = staticmethod(order.record)

    def pytest_collectstart(self, collector: pytest.Collector) -> None:
        self._worker.collecting = collector.nodeid
        if isinstance(collector, pytest.File):
            self._worker.tell("importing", collector.nodeid)

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if self._worker.is_single and (reporter := terminal.reporter(self._config)):
            terminal.count_collected(reporter, report)
        if not report.passed:
            self._reports.append(reports.serialise(self._config, report))
        if items := sum(hasattr(node, "runtest") for node in report.result):
            self._items += items
            self._files.add(report.nodeid.partition("::")[0])
            units, now = min(self._units(), self._worker.input["workers"]), _native.monotonic()
            if units > self._told[0] or now > self._told[1] + _PROGRESS_SECONDS:
                self._told = (units, now)
                self._worker.link.collecting(self._items, units)

    def _units(self) -> int:
        option = self._config.option
        if any(getattr(option, name, None) for name in NARROWING):
            return 0
        units = self._items if self._worker.input["dist"] == "test" else len(self._files)
        return units // _MARK_FILTER if option.markexpr else units

    def pytest_deselected(self, items: list[pytest.Item]) -> None:
        # testmon passes stand-ins for the tests of files that it has not let pytest collect.
        self._deselected.extend(getattr(item, "nodeid", "") for item in items)

    def describe(self, session: pytest.Session) -> Suite | None:
        """``None`` when plain pytest would run no test."""
        errors = session.testsfailed and not self._config.option.continue_on_collection_errors
        if errors or not session.items or self._config.option.collectonly:
            return None
        return Suite(self._worker, session.items, self._worker.input["dist"])

    def send(self, session: pytest.Session, suite: Suite | None) -> _native.Reply:
        """Returns what the engine wants of this worker next."""
        self.is_sent = True
        config, items = self._config, getattr(session, "items", [])
        lines = config.hook.pytest_report_collectionfinish(
            config=config, start_path=config.invocation_params.dir, items=items
        )
        summary = {
            "ids": [wire.relocated(str(item.nodeid)) for item in items],
            "items": self._items,
            "deselected": self._deselected,
            "reports": self._reports,
            "warnings": self.warnings,
            "lines": wire.plain(lines),
            "ini": parser.ini_names(config),
            "cache": cache.state(config),
            "halt": self._worker.halt,
        }
        self._worker.link.collected(suite, wire.pack(summary))
        return self._worker.link.await_reply()
