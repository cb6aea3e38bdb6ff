"""allure-pytest: workers write its results, so a killed one's is written here."""

from __future__ import annotations

import uuid
from typing import TYPE_CHECKING, Any

import pytest

from pytest_warden.runtime import single
from pytest_warden.runtime.reports import PHASES
from pytest_warden.worker.context import WorkerContext

if TYPE_CHECKING:
    from pytest_warden.controller.losses import Loss
    from pytest_warden.controller.nodes import Node


class Controller:
    def __init__(self, config: pytest.Config) -> None:
        self._config = config

    def pytest_warden_lost(self, node: Node, loss: Loss, reports: list[Any]) -> None:
        folder = self._config.option.allure_report_dir
        report = next((r for r in reports if PHASES[r.when] == loss.event.blame.phase), None)
        # A worker that has lived to make its teardown's report has written the result itself.
        if not (folder and report and node.attempt) or "teardown" in node.attempt.unlogged:
            return
        from allure_commons.logger import AllureFileLogger
        from allure_commons.model2 import Status, StatusDetails, TestResult
        from allure_commons.utils import md5

        path, *classes, name = report.nodeid.partition("[")[0].split("::")
        module = ".".join([path.removesuffix(".py").replace("/", "."), *classes])
        result = TestResult(
            uuid=str(uuid.uuid4()),
            name=name + "".join(report.nodeid.partition("[")[1:]),
            fullName=f"{module}#{name}",
            historyId=md5(report.nodeid if "[" in report.nodeid else f"{module}#{name}"),
            status=Status.BROKEN,
            statusDetails=StatusDetails(
                message=report.longrepr.reprcrash.message, trace=report.longreprtext
            ),
            start=int(node.attempt.began * 1000),
            stop=int(report.stop * 1000),
        )
        AllureFileLogger(self._config.invocation_params.dir / folder).report_result(result)


class Worker:
    def __init__(self, worker: WorkerContext) -> None:
        self._worker = worker

    def pytest_warden_worker_configure(self, config: pytest.Config) -> None:
        # It has been cleaned once, and doing so again would wipe the results so far.
        if not single.is_first_worker(config):
            config.option.clean_alluredir = False
