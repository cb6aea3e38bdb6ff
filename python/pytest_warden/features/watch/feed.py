"""What the host needs from the controller's hooks. The rest comes from the engine's events."""

from __future__ import annotations

import json
import time

import pytest

from pytest_warden import _native
from pytest_warden.controller.context import ControllerContext
from pytest_warden.controller.losses import captured_output
from pytest_warden.controller.nodes import Node
from pytest_warden.controller.stacks import Stacks
from pytest_warden.features.watch.imports import ImportProfile
from pytest_warden.protocol import wire
from pytest_warden.protocol.codec import Message
from pytest_warden.runtime.files import as_text

_LONGEST_TEXT = 64 << 10


def _truncate(text: str) -> str:
    return str(wire.plain(text, _LONGEST_TEXT))


class Feed:
    """The run's connection to its host."""

    def __init__(self, controller: ControllerContext, key: str, run: int) -> None:
        self._feed = _native.Feed(controller.engine, key, run)
        self._profile: ImportProfile | None = None
        self.send("history", str(controller.settings.history))

    def send(self, name: str, value: object) -> None:
        """``name`` is a variant of ``warden_ui::messages::ToHost``."""
        self._feed.send(json.dumps({name: value}, ensure_ascii=False).encode(errors="replace"))

    def pytest_warden_message(self, message: Message) -> None:
        if isinstance(message, ImportProfile) and self._profile is None:
            self._profile = message

    def pytest_warden_planned(self) -> None:
        if self._profile:
            self.send("learnt", self._profile._asdict())

    def pytest_warden_held(self, text: str) -> None:
        self.send("notice", text)

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            title = f"Cannot collect {report.nodeid or 'the tests'}"
            self.send("problem", {"title": title, "text": _truncate(report.longreprtext)})

    def pytest_warden_fault(self, text: str) -> None:
        self.send("problem", {"title": "An error outside the tests", "text": _truncate(text)})

    @pytest.hookimpl(trylast=True)
    def pytest_unconfigure(self) -> None:
        self._feed.close()


class PageFeed:
    """Sends the details of tests, which only the dashboard shows."""

    def __init__(self, feed: Feed) -> None:
        self._send = feed.send
        self._snapshot: dict[str, object] | None = None

    def pytest_warden_snapshot(
        self, report: pytest.TestReport, snapshot: dict[str, object]
    ) -> None:
        self._snapshot = None if isinstance(report, pytest.CollectReport) else snapshot

    @pytest.hookimpl(trylast=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if not report.sections and report.outcome == "passed":
            return
        skip = report.longrepr[2] if isinstance(report.longrepr, tuple) else None
        expected = getattr(report, "wasxfail", None)
        reason = skip if expected is None else f"Expected to fail. {expected}"
        snapshot, self._snapshot = self._snapshot, None
        sections = [
            (name, _truncate(text)) for name, text in report.sections if name.endswith(report.when)
        ]
        detail = {
            "phase": report.when,
            "outcome": report.outcome,
            "text": _truncate(reason or report.longreprtext),
            "snapshot": snapshot and {key: snapshot[key] for key in ("frames", "exceptions")},
            "sections": sections,
        }
        test = getattr(report, "item_index", None)
        if test is not None and (sections or report.outcome != "passed"):
            self._send("detail", {"test": test, "failed": report.failed, "detail": detail})

    def pytest_warden_inspected(self, node: Node, event: _native.WorkerInspected) -> None:
        if node.attempt is None:
            return
        latest = [*node.attempt.logged.values()][-1:]
        sections = [section for report in latest for section in report.sections]
        sections += captured_output(event.evidence).items()
        dump = as_text(event.evidence.stacks)
        inspection = {
            "at": time.monotonic(),
            "processes": [
                (each.pid, each.parent, each.command, each.cpu_seconds, each.resident_bytes)
                for each in event.processes
            ],
            "sections": [(name, _truncate(text)) for name, text in sections if text],
            "stacks": "\n".join(Stacks(dump).lines(None)).strip() if dump else None,
        }
        self._send("inspection", {"test": node.attempt.test, "seen": inspection})
