"""pytest-sugar: its progress bar needs the number of tests, which only workers collect."""

from __future__ import annotations

from typing import Any

import pytest

from pytest_warden.pytest_api import terminal


class Controller:
    """Gives pytest-sugar the number of collected tests."""

    def __init__(self, config: pytest.Config) -> None:
        self._config = config

    def pytest_warden_planned(self, session: pytest.Session) -> None:
        reporter: Any = terminal.reporter(self._config)
        if reporter:
            reporter.tests_count = session.testscollected
