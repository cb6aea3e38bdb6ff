"""The engine knows from the history which tests are flaky. This changes their reports."""

from __future__ import annotations

import pytest

from pytest_warden.config.settings import Needs
from pytest_warden.config.values import SWITCH, Sources, first
from pytest_warden.controller.context import ControllerContext
from pytest_warden.controller.nodes import Node
from pytest_warden.pytest_api import terminal
from pytest_warden.runtime.reports import QUARANTINED
from pytest_warden.runtime.text import printable
from pytest_warden.worker.context import WorkerContext

_WORDS = {"P": "passed", "F": "failed", "S": "skipped"}


def pytest_warden_needs(given: Sources) -> Needs:
    is_on = bool(first(SWITCH, *given.own("quarantine-flaky")))
    return Needs(supervision=is_on, quarantine=is_on)


def pytest_warden_controller_start(controller: ControllerContext) -> None:
    controller.config.pluginmanager.register(QuarantineReporter())


def pytest_warden_worker_ready(worker: WorkerContext) -> None:
    worker.config.pluginmanager.register(_InWorker(worker))


def _excuse(report: pytest.TestReport) -> None:
    if report.failed:
        report.outcome, report.wasxfail = "skipped", QUARANTINED


class _InWorker:
    """Excuses the failures that the worker reports itself."""

    def __init__(self, worker: WorkerContext) -> None:
        self._worker = worker

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        """This comes first, so that the session does not count the failure for ``--maxfail``."""
        if self._worker.is_test_quarantined:
            _excuse(report)


class QuarantineReporter:
    """Excuses timeouts and crashes, and lists the tests that were excused."""

    def __init__(self) -> None:
        self._past_outcomes: dict[int, str] = {}
        self._excused: dict[int, str] = {}

    def pytest_warden_planned(self, quarantined: dict[int, str]) -> None:
        self._past_outcomes = quarantined

    def pytest_warden_lost(self, node: Node, reports: list[pytest.TestReport]) -> None:
        if node.attempt and node.attempt.test in self._past_outcomes:
            for report in reports:
                _excuse(report)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if getattr(report, "wasxfail", None) == QUARANTINED:
            self._excused[vars(report)["item_index"]] = report.nodeid

    def pytest_terminal_summary(self, terminalreporter: terminal.Reporter) -> None:
        if self._excused:
            terminalreporter.write_sep("=", "quarantined flaky tests", yellow=True)
        for test, nodeid in self._excused.items():
            past = self._past_outcomes[test]
            counts = ", ".join(f"{past.count(k)} {word}" for k, word in _WORDS.items() if k in past)
            terminalreporter.write_line(
                f"{printable(nodeid)}: {counts} before this run ({past}, latest last)"
            )
