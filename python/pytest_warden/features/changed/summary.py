"""In the controller: saying which tests ran, and why."""

from __future__ import annotations

import collections
from collections.abc import Callable

import pytest

from pytest_warden.controller.footer import format_duration
from pytest_warden.features.changed.choice import Choice
from pytest_warden.protocol.codec import Message
from pytest_warden.pytest_api import terminal
from pytest_warden.runtime.text import printable

_MOST_REASONS = 5


def _tests(count: int) -> str:
    return f"{count} test{'' if count == 1 else 's'}"


class Summary:
    """Shows the first worker's choice. ``why_all`` is set if the unaffected tests run too."""

    def __init__(self, lists_reasons: bool, why_all: str | None) -> None:
        self._lists_reasons, self._why_all = lists_reasons, why_all
        self._choice: Choice | None = None

    def pytest_warden_message(self, message: Message) -> None:
        if isinstance(message, Choice):
            self._choice = self._choice or message

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        is_empty = session.exitstatus == pytest.ExitCode.NO_TESTS_COLLECTED
        if is_empty and self._choice and self._choice.unaffected:
            session.exitstatus = pytest.ExitCode.OK

    def pytest_terminal_summary(self, terminalreporter: terminal.Reporter) -> None:
        if self._choice is None:
            return
        reasons, unaffected, _, seconds, _ = self._choice
        counts = collections.Counter(reasons.values())
        lines = [f"  {count:>5}  {reason}" for reason, count in counts.most_common(_MOST_REASONS)]
        if others := sum(count for _, count in counts.most_common()[_MOST_REASONS:]):
            lines.append(f"  {others:>5}  for other reasons, which --warden-changed-why lists")
        if self._why_all:
            headline = f"all tests were chosen, {self._why_all}; {len(reasons)} affected"
        elif not unaffected and len(counts) == 1:
            headline, lines = f"all {_tests(len(reasons))} chosen, because {next(iter(counts))}", []
        else:
            saved = f"{seconds:.1f}s" if seconds < 10 else format_duration(seconds)
            headline = f"{_tests(len(reasons))} chosen, {unaffected} unaffected and not run"
            headline += f", which saves {saved} of test time" if unaffected else ""
        if self._lists_reasons:
            lines = [f"  {nodeid}: {reason}" for nodeid, reason in reasons.items()]
        for line in (f"warden: {headline}", *lines):
            terminalreporter.write_line(printable(line))


class AffectedFirst:
    """In watch mode, where the other tests follow: says when the affected ones are done."""

    def __init__(self, say: Callable[[str], None]) -> None:
        self._say = say
        self._affected: set[str] | None = None
        self._pending: set[str] | None = None
        self._failed: set[str] = set()

    def pytest_warden_message(self, message: Message) -> None:
        if isinstance(message, Choice) and self._affected is None and message.unaffected:
            self._affected = set(message.reasons)

    def pytest_xdist_node_collection_finished(self, ids: list[str]) -> None:
        if self._affected and self._pending is None:
            self._affected.intersection_update(ids)
            self._pending = set(self._affected)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.failed and self._pending and report.nodeid in self._pending:
            self._failed.add(report.nodeid)

    @pytest.hookimpl(trylast=True)
    def pytest_runtest_logfinish(self, nodeid: str) -> None:
        if self._affected and self._pending and nodeid in self._pending:
            self._pending.remove(nodeid)
            if not self._pending:
                result = f"{len(self._failed)} of {len(self._affected)} failed"
                self._say(f"warden: the affected tests are done: {result}. The others follow.")
