"""pytest-retry: each of several workers connects to the controller while it is configured."""

from __future__ import annotations

import pytest


class Worker:
    """Names the plugin, where the user would only be told of an open socket."""

    def __init__(self, config: pytest.Config) -> None:
        pass

    def pytest_warden_fork_obstacle(self) -> str:
        return "pytest-retry has a connection of its own in each worker"
