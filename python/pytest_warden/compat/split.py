"""pytest-split: its durations are stored once, at the end, because they decide a worker's group."""

from __future__ import annotations

from pytest_warden.compat import handover
from pytest_warden.worker.context import WorkerContext


class Worker:
    """Keeps a worker from storing its share of the durations while the run goes on."""

    def __init__(self, worker: WorkerContext) -> None:
        self._worker, self._config = worker, worker.config

    def pytest_warden_worker_configure(self) -> None:
        if not self._worker.is_single:
            self._config.option.store_durations = False

    def pytest_warden_terminating(self) -> None:
        writer = self._config.pluginmanager.get_plugin("pytestsplitcacheplugin")
        handover.leave_to_replacement(self._worker, writer, ["pytest_sessionfinish"])
