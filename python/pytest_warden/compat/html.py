"""pytest-html: its heading needs the number of tests, which only workers collect."""

from __future__ import annotations

import pytest

from pytest_warden.pytest_api import hooks


class Controller:
    """Gives pytest-html the number of collected tests."""

    def __init__(self, config: pytest.Config) -> None:
        self._config = config

    def pytest_warden_planned(self, session: pytest.Session) -> None:
        for hook in hooks.foreign(self._config, "pytest_collection_finish"):
            if hooks.package_of(hook.plugin) == "pytest_html":
                hook.plugin._report.collected_items = session.testscollected
