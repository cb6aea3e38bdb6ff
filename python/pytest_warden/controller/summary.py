"""The end of the run beyond the tests' results: faults, leaks, and what they do to its status."""

from __future__ import annotations

from collections.abc import Generator

import pytest

from pytest_warden.controller.losses import process_lines
from pytest_warden.controller.text import printable
from pytest_warden.private import terminal

_RECORD = {"P": "passed", "F": "failed", "S": "skipped"}
_SOFT = (pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED)
_OPEN_TO_HOOKS = (*_SOFT, pytest.ExitCode.TESTS_FAILED, pytest.ExitCode.INTERRUPTED)


class Summary:
    def __init__(self, session: pytest.Session, leak_policy: str) -> None:
        self._session, self._leak_policy = session, leak_policy
        self.errors: list[str] = []
        self._is_finishing = self._is_shown = False
        self.warnings: list[str] = []
        self.notes: list[str] = []
        self.leaks: dict[str, list[tuple[int, str]]] = {}
        self.quarantined: list[tuple[str, str]] = []
        # The status that a worker ended with, and whether one of its hooks set that.
        self.worker_status: tuple[int, bool] | None = None
        session.config.pluginmanager.register(self)

    def error(self, text: str) -> None:
        """A fault that is no test's. It fails the run."""
        reporter = terminal.reporter(self._session.config)
        if self._is_shown and reporter:
            reporter.write_line(f"warden: {text}", red=True)
        self.errors.append(text)
        if self._is_finishing:
            self._fail_for_faults()

    def _fail_for_faults(self) -> None:
        reasons = [error.partition("\n")[0] for error in self.errors]
        if self.leaks and self._leak_policy == "fail":
            reasons.append("tests left processes running (--warden-leaks=fail)")
        if reasons:
            self._session.shouldfail = self._session.shouldfail or f"warden: {reasons[0]}"
            if self._session.exitstatus in _SOFT:
                self._session.exitstatus = pytest.ExitCode.TESTS_FAILED

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtestloop(self) -> Generator[None, object, object]:
        """Only after plugins such as pytest-cov have ended their part of the loop."""
        result = yield
        self._fail_for_faults()
        if self._session.shouldfail:
            raise self._session.Failed(self._session.shouldfail)
        return result

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        self._is_finishing = True
        status, is_from_hook = self.worker_status or (session.exitstatus, False)
        if session.exitstatus in (_OPEN_TO_HOOKS if is_from_hook else _SOFT):
            session.exitstatus = status
        self._fail_for_faults()

    @pytest.hookimpl(trylast=True)
    def pytest_terminal_summary(self, terminalreporter: terminal.Reporter) -> None:
        self._is_shown = True
        line = terminalreporter.write_line
        if self.errors:
            terminalreporter.write_sep("=", "errors outside tests", red=True)
            line("\n\n".join(self.errors))
        if self.quarantined:
            terminalreporter.write_sep("=", "quarantined flaky tests", yellow=True)
        for nodeid, record in self.quarantined:
            counts = [f"{record.count(k)} {word}" for k, word in _RECORD.items() if k in record]
            line(
                f"{printable(nodeid)}: {', '.join(counts)} before this run ({record}, latest last)"
            )
        if self.leaks:
            fate = "left running" if self._leak_policy == "keep" else "killed"
            terminalreporter.write_sep("=", f"leaked processes, {fate}", yellow=True)
        for test, processes in self.leaks.items():
            line("\n".join([printable(test), *process_lines(processes)]))
        for text in self.notes:
            line(text)
        for text in self.warnings:
            line(f"warden: warning: {printable(text)}", yellow=True)
