"""pytest-retry: each of several workers connects to the controller while it is configured."""

from __future__ import annotations

from pytest_warden.worker.context import WorkerContext


class Worker:
    """Names the plugin, where the user would only be told of an open socket."""

    def __init__(self, worker: WorkerContext) -> None:
        self._worker = worker

    def pytest_warden_fork_obstacle(self) -> str:
        return "pytest-retry has a connection of its own in each worker"
