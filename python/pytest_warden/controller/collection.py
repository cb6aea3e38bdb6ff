"""Showing the first worker's collection as if the controller had done it."""

from __future__ import annotations

import warnings
from types import SimpleNamespace

import pytest

from pytest_warden.controller.forwarding import ReportForwarder
from pytest_warden.controller.losses import Loss
from pytest_warden.controller.nodes import Node
from pytest_warden.protocol import codec
from pytest_warden.protocol.messages import CollectionSummary, RecordedWarning, ReportData
from pytest_warden.pytest_api import cache, parser, reports, terminal


class Collection:
    """The run's collection, which a worker has made."""

    def __init__(self, session: pytest.Session, forwarder: ReportForwarder) -> None:
        self._session, self._config, self._forwarder = session, session.config, forwarder
        # The category and text of each warning that the controller's own start has raised.
        self._own_warnings: set[tuple[str, str]] = set()
        self._early_warnings: list[bytes] = []
        self._summary: CollectionSummary | None = None
        self.has_arrived = False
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

    def receive(self, message: codec.Message) -> None:
        self.has_arrived = True
        if isinstance(message, CollectionSummary):
            self._summary, self.ids = message, message.ids

    def show(self) -> None:
        config, summary = self._config, self._summary
        if summary is None:
            return
        parser.accept_ini_names(config, summary.ini_names)
        cache.restore(config, summary.cache_state, self.ids)
        self._early_warnings = summary.warnings
        for data in summary.reports:
            self._report(data)
        self._session.testscollected = len(self.ids)
        if reporter := terminal.reporter(config):
            deselected = [SimpleNamespace(nodeid=nodeid) for nodeid in summary.deselected]
            terminal.show_collected(reporter, summary.items, deselected, summary.lines)

    def show_loss(self, node: Node, loss: Loss) -> None:
        """For a run in which no worker lived to finish collecting."""
        text = "\n\n".join(filter(None, [loss.text(), node.start_error]))
        nodeid = node.importing or ""
        data = {
            "$report_type": "CollectReport",
            "nodeid": nodeid,
            "outcome": "failed",
            "result": None,
            "longrepr": loss.longrepr((nodeid, None, ""), text),
            "sections": loss.sections(""),
        }
        self._report(data)
        if reporter := terminal.reporter(self._config):
            terminal.show_collected(reporter, 0, [], [])

    def _report(self, data: ReportData) -> None:
        self._config.hook.pytest_collectreport(report=reports.deserialise(self._config, data))

    def forward_early_warnings(self) -> None:
        """Called after the controller's own collection hooks, which repeat some of the worker's."""
        for payload in self._early_warnings:
            self.forward_warning(codec.decode_as(RecordedWarning, payload))
        self._early_warnings = []

    def forward_warning(self, warning: RecordedWarning) -> None:
        is_repeat = (warning.category[1], warning.text) in self._own_warnings
        if not (warning.when == "config" and is_repeat):
            self._forwarder.warn(warning)
