"""The end of the output beyond the tests' results: leaks, notes and warnings."""

from __future__ import annotations

import pytest

from pytest_warden import _native
from pytest_warden.controller.faults import GREEN
from pytest_warden.controller.losses import process_lines
from pytest_warden.protocol.messages import ExitStatus
from pytest_warden.pytest_api import terminal
from pytest_warden.runtime.text import printable

# The statuses that a hook in a worker may replace.
_OPEN_TO_HOOKS = (*GREEN, pytest.ExitCode.TESTS_FAILED, pytest.ExitCode.INTERRUPTED)


class Summary:
    """Gathers these during the run, and prints them in the terminal summary."""

    def __init__(self, config: pytest.Config, leak_policy: str) -> None:
        self._leak_policy = leak_policy
        self.warnings: list[str] = []
        self.notes: list[str] = []
        # By the test that started them.
        self.leaks: dict[str, list[_native.ChildProcess]] = {}
        self.worker_status: ExitStatus | None = None
        config.pluginmanager.register(self)

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        status = self.worker_status
        if status and session.exitstatus in (_OPEN_TO_HOOKS if status.is_from_hook else GREEN):
            session.exitstatus = status.code

    @pytest.hookimpl(trylast=True)
    def pytest_terminal_summary(self, terminalreporter: terminal.Reporter) -> None:
        write_line = terminalreporter.write_line
        if self.leaks:
            fate = "left running" if self._leak_policy == "keep" else "killed"
            terminalreporter.write_sep("=", f"leaked processes, {fate}", yellow=True)
        for test, processes in self.leaks.items():
            write_line("\n".join([printable(test), *process_lines(processes)]))
        for text in self.notes:
            write_line(text)
        for text in self.warnings:
            write_line(f"warden: warning: {printable(text)}", yellow=True)
