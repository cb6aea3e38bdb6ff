"""What the host needs from the controller's hooks. The rest comes from the engine's events."""

from __future__ import annotations

import json
import time
from collections.abc import Generator

import pytest

from pytest_warden import _native
from pytest_warden.controller.context import ControllerContext
from pytest_warden.controller.losses import captured_output
from pytest_warden.controller.nodes import Node
from pytest_warden.controller.stacks import Stacks
from pytest_warden.features.watch.deviation import Deviation
from pytest_warden.features.watch.request import Run
from pytest_warden.protocol import wire
from pytest_warden.protocol.codec import Message
from pytest_warden.runtime.code_origin import is_runner_file
from pytest_warden.runtime.files import as_text

_LONGEST_TEXT = 64 << 10
_LONGEST_HEADLINE = 300


def _truncate(text: str) -> str:
    return str(wire.plain(text, _LONGEST_TEXT))


def _headline(report: pytest.TestReport | pytest.CollectReport, text: str) -> str:
    """The first line of a failure's message. Not every report has one apart from its ``text``."""
    message = getattr(getattr(report.longrepr, "reprcrash", None), "message", None)
    if message is None:
        marked = [line[1:] for line in text.splitlines() if line.startswith("E ")]
        message = marked[-1] if marked else text
    return str(wire.plain(message.strip().partition("\n")[0], _LONGEST_HEADLINE))


def _detail(report: pytest.TestReport | pytest.CollectReport) -> dict[str, object]:
    """``Detail`` in ``test-details.js``."""
    skip = report.longrepr[2] if isinstance(report.longrepr, tuple) else None
    expected = getattr(report, "wasxfail", None)
    reason = skip if expected is None else f"Expected to fail. {expected}"
    phase = str(report.when)
    sections = (each for each in report.sections if phase == "collect" or each[0].endswith(phase))
    text = reason or report.longreprtext
    return {
        "phase": phase,
        "outcome": report.outcome,
        "headline": _headline(report, text),
        "text": _truncate(text),
        "snapshot": None,
        "sections": [(name, _truncate(text)) for name, text in sections],
    }


class Feed:
    """The run's connection to its host. It sends each result, as pytest's terminal counts it."""

    def __init__(self, controller: ControllerContext, key: str, run: Run) -> None:
        self._config, self._run = controller.config, run
        self._feed = _native.Feed(controller.engine, key, run["number"])
        self._collectors: list[dict[str, object]] = []
        # The categories of each test's reports, by the test's index.
        self._categories: dict[int, list[str]] = {}
        # The tests with reports that have not been sent, by node id. An id can repeat.
        self._unsent: dict[str, set[int]] = {}
        self.send("history", str(controller.settings.history))

    def send(self, name: str, value: object) -> None:
        """``name`` is a variant of ``warden_ui::messages::ToHost``."""
        self._feed.send(json.dumps({name: value}, ensure_ascii=False).encode(errors="replace"))

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if not report.passed:
            category = "error" if report.failed else "skipped"
            self._collectors.append(
                {"id": report.nodeid, "category": category, "detail": _detail(report)}
            )

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self) -> Generator[None, object, object]:
        # With several workers the feed is registered too late to wrap pytest_collection.
        self.send("collected", self._collectors)
        self._collectors = []
        return (yield)

    @pytest.hookimpl(trylast=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        test = getattr(report, "item_index", None)
        if test is None or (report.passed and report.when != "call"):
            return
        status = self._config.hook.pytest_report_teststatus(report=report, config=self._config)
        if category := status[0] if status else report.outcome:
            self._categories.setdefault(test, []).append(category)
            self._unsent.setdefault(report.nodeid, set()).add(test)

    def pytest_runtest_logfinish(self, nodeid: str) -> None:
        for test in self._unsent.pop(nodeid, ()):
            self.send("result", {"test": test, "categories": self._categories[test]})

    def pytest_warden_message(self, message: Message) -> None:
        if isinstance(message, Deviation):
            self.send("deviation", message._asdict())

    def pytest_warden_held(self, text: str | None) -> None:
        selection = self._run["selection"]
        prefix = f"Debugging {selection['nodes'][0]}: " if selection["debug"] else ""
        self.send("notice", text and prefix + text)

    def pytest_warden_fault(self, text: str) -> None:
        self.send("fault", _truncate(text))

    @pytest.hookimpl(trylast=True)
    def pytest_unconfigure(self) -> None:
        # An empty list is not sent: what an unfinished collection has left out may still be broken.
        if self._collectors:
            self.send("collected", self._collectors)
        # A test that was stopped in its teardown has no result, unless it had failed by then.
        for test in set().union(*self._unsent.values()):
            if {"failed", "error"}.intersection(self._categories[test]):
                self.send("result", {"test": test, "categories": self._categories[test]})
        self._feed.close()


class PageFeed:
    """Sends the details of tests, which only the dashboard shows."""

    def __init__(self, feed: Feed) -> None:
        self._send = feed.send
        self._snapshot: dict[str, object] | None = None

    def pytest_warden_snapshot(
        self, report: pytest.TestReport, snapshot: dict[str, object]
    ) -> None:
        frames = snapshot["frames"]
        assert isinstance(frames, list)
        # For an error of pytest's own, such as an unknown fixture, pytest's text says more.
        is_pytests = frames and all(is_runner_file(frame["file"]) for frame in frames)
        if not (is_pytests or isinstance(report, pytest.CollectReport)):
            self._snapshot = {key: snapshot[key] for key in ("frames", "exceptions")}

    @pytest.hookimpl(trylast=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if not report.sections and report.outcome == "passed":
            return
        detail = _detail(report)
        detail["snapshot"], self._snapshot = self._snapshot, None
        test = getattr(report, "item_index", None)
        if test is not None and (detail["sections"] or report.outcome != "passed"):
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
        self._send("inspection", {"test": node.attempt.test, "inspection": inspection})
