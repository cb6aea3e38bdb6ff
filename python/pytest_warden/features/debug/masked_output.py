"""Masking secrets in pytest's summary of a run, which the MCP server passes to the agent.

Output that is printed while the tests run, as under ``-s``, is not masked.
"""

from __future__ import annotations

from collections.abc import Generator
from typing import TextIO

import pytest

from pytest_warden.features.debug.messages import SnapshotParts
from pytest_warden.protocol.codec import Message
from pytest_warden.pytest_api import terminal
from pytest_warden.runtime import secrets


class _MaskingFile:
    """A text file that masks secrets in whatever is written to it."""

    def __init__(self, file: TextIO, known: set[str]) -> None:
        self._file, self._known = file, known

    def write(self, text: str) -> int:
        return self._file.write(secrets.mask_assignments(secrets.scrub(text, self._known)))

    def __getattr__(self, name: str) -> object:
        return getattr(self._file, name)


class MaskedOutput:
    """In the controller: learns secrets from the snapshots, and keeps them out of the summary."""

    def __init__(self) -> None:
        self._known: set[str] = set()

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_terminal_summary(self, terminalreporter: terminal.Reporter) -> Generator[None]:
        """The tracebacks and the captured output are printed inside this hook."""
        file = terminal.swap_file(terminalreporter, None)
        terminal.swap_file(terminalreporter, _MaskingFile(file, self._known))
        try:
            return (yield)
        finally:
            terminal.swap_file(terminalreporter, file)

    def pytest_warden_message(self, message: Message) -> None:
        if isinstance(message, SnapshotParts):
            self._known.update(message.parts["secrets"])

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        """The short summary cuts this message, and half of a secret would not be recognised."""
        if crash := getattr(report.longrepr, "reprcrash", None):
            crash.message = secrets.scrub(crash.message, self._known)
