"""Turning the failures of flaky tests into xfails. The engine finds those tests in the history."""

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


def _mark_as_xfail(report: pytest.TestReport) -> None:
    if report.failed:
        report.outcome, report.wasxfail = "skipped", QUARANTINED


class _InWorker:
    """Turns the failures that the worker reports itself into xfails."""

    def __init__(self, worker: WorkerContext) -> None:
        self._worker = worker

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        """Runs first, so that the session does not count the failure for ``--maxfail``."""
        if self._worker.is_test_quarantined:
            _mark_as_xfail(report)


class QuarantineReporter:
    """Turns timeouts and crashes into xfails, and lists the quarantined tests that failed."""

    def __init__(self) -> None:
        self._past_outcomes: dict[int, str] = {}
        self._xfailed: dict[int, str] = {}

    def pytest_warden_planned(self, quarantined: dict[int, str]) -> None:
        self._past_outcomes = quarantined

    def pytest_warden_lost(self, node: Node, reports: list[pytest.TestReport]) -> None:
        if node.attempt and node.attempt.test in self._past_outcomes:
            for report in reports:
                _mark_as_xfail(report)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if getattr(report, "wasxfail", None) == QUARANTINED:
            self._xfailed[vars(report)["item_index"]] = report.nodeid

    def pytest_terminal_summary(self, terminalreporter: terminal.Reporter) -> None:
        if self._xfailed:
            terminalreporter.write_sep("=", "quarantined flaky tests", yellow=True)
        for test, nodeid in self._xfailed.items():
            past = self._past_outcomes[test]
            counts = ", ".join(f"{past.count(k)} {word}" for k, word in _WORDS.items() if k in past)
            terminalreporter.write_line(
                f"{printable(nodeid)}: {counts} before this run ({past}, latest last)"
            )
