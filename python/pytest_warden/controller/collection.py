"""Showing the first worker's collection as if the controller had done it."""

from __future__ import annotations

import warnings
from types import SimpleNamespace
from typing import Any

import pytest

from pytest_warden.controller.losses import Loss
from pytest_warden.controller.nodes import Node
from pytest_warden.controller.replay import Replay
from pytest_warden.private import cache, parser, reports, terminal


class Collection:
    def __init__(self, session: pytest.Session, replay: Replay) -> None:
        self._session, self._config, self._replay = session, session.config, replay
        self._own_warnings: set[tuple[str, str]] = set()
        self._early_warnings: list[Any] = []
        self.ids: list[str] = []
        self._config.pluginmanager.register(self)

    def pytest_warning_recorded(self, warning_message: warnings.WarningMessage, when: str) -> None:
        if when == "config":
            self._own_warnings.add(
                (warning_message.category.__name__, str(warning_message.message))
            )

    def show_progress(self, items: int) -> None:
        if reporter := terminal.reporter(self._config):
            terminal.show_collecting(reporter, items)

    def show(self, summary: dict[str, Any]) -> None:
        config = self._config
        parser.accept_ini_names(config, summary["ini"])
        cache.restore(config, summary["cache"], self.ids)
        self._early_warnings = summary["warnings"]
        for data in summary["reports"]:
            self._report(data)
        self._session.testscollected = len(self.ids)
        if reporter := terminal.reporter(config):
            deselected = [SimpleNamespace(nodeid=nodeid) for nodeid in summary["deselected"]]
            terminal.show_collected(reporter, summary["items"], deselected, summary["lines"])

    def show_loss(self, node: Node, loss: Loss) -> None:
        """For a run in which no worker lived to finish collecting."""
        text = "\n\n".join(filter(None, [loss.text(), node.start_error]))
        data = {"nodeid": node.importing or "", "outcome": "failed", "result": None}
        longrepr = loss.longrepr((node.importing or "", None, ""), text)
        more = {
            "$report_type": "CollectReport",
            "longrepr": longrepr,
            "sections": loss.sections(""),
        }
        self._report(data | more)
        if reporter := terminal.reporter(self._config):
            terminal.show_collected(reporter, 0, [], [])

    def _report(self, data: dict[str, Any]) -> None:
        self._config.hook.pytest_collectreport(report=reports.deserialise(self._config, data))

    def replay_warnings(self) -> None:
        """After the controller's own collection hooks, which repeat some of the worker's."""
        for warning in self._early_warnings:
            self.replay_warning(warning)
        self._early_warnings = []

    def replay_warning(self, warning: Any) -> None:
        (_, category), text, _, _, when, _, _ = warning
        if when != "config" or (category, text) not in self._own_warnings:
            self._replay.warning(warning)
