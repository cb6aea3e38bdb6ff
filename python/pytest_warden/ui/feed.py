"""What the page needs from the controller's hooks. The engine feeds the host with the rest."""

from __future__ import annotations

import json
import time
from typing import TYPE_CHECKING, Any

import pytest

from pytest_warden import _native, wire
from pytest_warden.controller.losses import read_evidence
from pytest_warden.controller.stacks import Stacks

if TYPE_CHECKING:
    from pytest_warden.controller.events import Events
    from pytest_warden.controller.launch import Launch
    from pytest_warden.controller.nodes import Node
    from pytest_warden.settings import Settings

_LONGEST_TEXT = 64 << 10


def _cut(text: str) -> str:
    cut: str = wire.plain(text, _LONGEST_TEXT)
    return cut


class Feed:
    def __init__(self, launch: Launch, settings: Settings, events: Events) -> None:
        order = settings.order
        assert order
        self._folder, self._events = launch.folder, events
        self._has_page = settings.page_port is not None
        self._feed = _native.Feed(launch.engine, order["key"], order["run"]["number"])
        self._snapshot: dict[str, Any] | None = None
        self._learnt: dict[str, Any] | None = None
        self._send("history", str(settings.history))

    def _send(self, name: str, value: object) -> None:
        self._feed.send(json.dumps({name: value}, ensure_ascii=False).encode(errors="replace"))

    def pytest_warden_note(self, name: str, data: Any) -> None:
        if name == "imports":
            self._learnt = self._learnt or data

    def pytest_warden_planned(self) -> None:
        if self._learnt:
            self._send("learnt", self._learnt)

    def pytest_warden_held(self, text: str) -> None:
        self._send("notice", text)

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            title = f"Cannot collect {report.nodeid or 'the tests'}"
            self._send("problem", {"title": title, "text": _cut(report.longreprtext)})

    def pytest_warden_snapshot(self, report: Any, snapshot: dict[str, Any]) -> None:
        self._snapshot = snapshot if report.when != "collect" else None

    @pytest.hookimpl(trylast=True)
    def pytest_runtest_logreport(self, report: Any) -> None:
        if (report.sections or report.outcome != "passed") and self._has_page:
            skip = report.longrepr[2] if isinstance(report.longrepr, tuple) else None
            expected = getattr(report, "wasxfail", None)
            reason = skip if expected is None else f"Expected to fail. {expected}"
            snapshot, self._snapshot = self._snapshot, None
            detail = {
                "phase": report.when,
                "outcome": report.outcome,
                "text": _cut(reason or report.longreprtext),
                "snapshot": snapshot and {k: snapshot[k] for k in ("frames", "exceptions")},
                "sections": [(n, _cut(t)) for n, t in report.sections if n.endswith(report.when)],
            }
            test = getattr(report, "item_index", None)
            if test is not None and (detail["sections"] or report.outcome != "passed"):
                self._send("detail", {"test": test, "failed": report.failed, "detail": detail})

    def pytest_warden_inspected(self, node: Node, processes: list[Any], stacks: bool) -> None:
        if node.attempt:
            kinds = ("stdout", "stderr", "log")
            now = [(kind, read_evidence(self._folder, node.number, kind)) for kind in kinds]
            earlier = [*node.attempt.logged.values()][-1:]
            sections = [section for report in earlier for section in report.sections]
            dump = stacks and read_evidence(self._folder, node.number, "stacks", clear=True)
            seen = {
                "at": time.monotonic(),
                "processes": processes,
                "sections": [(name, _cut(text)) for name, text in sections + now if text],
                "stacks": "\n".join(Stacks(dump).lines(None)).strip() if dump else None,
            }
            self._send("inspection", {"test": node.attempt.test, "seen": seen})

    @pytest.hookimpl(trylast=True)
    def pytest_unconfigure(self) -> None:
        for text in self._events.summary.errors:
            self._send("problem", {"title": "An error outside the tests", "text": _cut(text)})
        self._feed.close()
