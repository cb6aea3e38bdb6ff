"""pytest-bdd keeps each report's scenario in a table, which is not sent with the report.

Without the scenarios, ``--cucumber-json`` writes an empty list.
"""

from __future__ import annotations

import sys
from collections.abc import Generator
from typing import Any

import pytest

from pytest_warden.worker.context import WorkerContext

_FIELD = "warden_bdd_context"


def _reporting() -> Any:
    return sys.modules["pytest_bdd.reporting"]


class Controller:
    """Adds the scenario of each incoming report to this process's table."""

    def __init__(self, config: pytest.Config) -> None:
        # Older releases keep the scenario in the report itself.
        self._table = getattr(_reporting(), "test_report_context_registry", {})

    @pytest.hookimpl(wrapper=True)
    def pytest_report_from_serializable(self) -> Generator[None, object, object]:
        report = yield
        if context := getattr(report, _FIELD, None):
            self._table[report] = _reporting().ReportContext(**context)
        return report


class Worker(Controller):
    """Copies the scenario into the report. A replacement worker receives earlier reports too."""

    def __init__(self, worker: WorkerContext) -> None:
        super().__init__(worker.config)
        self._worker = worker

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if report.when == "call" and (context := self._table.get(report)):
            # pytest-bdd fails a step only on an Exception, and a timeout is not an Exception.
            if self._worker.is_terminating() and (steps := context.scenario["steps"]):
                steps[-1]["failed"] = True
            setattr(report, _FIELD, vars(context))
        return report
