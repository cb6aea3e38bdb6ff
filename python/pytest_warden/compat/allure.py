"""allure-pytest: workers write its results, so the controller writes that of a killed test."""

from __future__ import annotations

import uuid
from typing import TYPE_CHECKING, Any

import pytest

from pytest_warden.runtime import single
from pytest_warden.runtime.reports import PHASES

if TYPE_CHECKING:
    from pytest_warden.controller.losses import Loss
    from pytest_warden.controller.nodes import Node


class Controller:
    """Writes a result for a test whose worker was lost."""

    def __init__(self, config: pytest.Config) -> None:
        self._config = config

    def pytest_warden_lost(self, node: Node, loss: Loss, reports: list[Any]) -> None:
        folder = self._config.option.allure_report_dir
        report = next((r for r in reports if PHASES[r.when] == loss.event.blame.phase), None)
        # A worker that got as far as the teardown report has written the result itself.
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
    """Lets only the first worker clean the results folder."""

    def pytest_warden_worker_configure(self, config: pytest.Config) -> None:
        # The first worker has cleaned the folder. Cleaning again would wipe the results so far.
        if not single.is_first_worker(config):
            config.option.clean_alluredir = False
