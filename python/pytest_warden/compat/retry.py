"""pytest-retry opens a connection to the controller in each of several workers."""

from __future__ import annotations


class Worker:
    """Names pytest-retry as the reason not to fork. The default reason is just an open socket."""

    def pytest_warden_fork_obstacle(self) -> str:
        return "pytest-retry has a connection of its own in each worker"
