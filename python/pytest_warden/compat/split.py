"""pytest-split: its durations are stored once, at the end, because they decide a worker's group."""

from __future__ import annotations

from typing import TYPE_CHECKING

import pytest

from pytest_warden.compat import handover

if TYPE_CHECKING:
    from pytest_warden.worker.session import Worker as WorkerSession


class Worker:
    """Keeps a worker from storing its share of the durations while the run goes on."""

    _worker: WorkerSession

    def __init__(self, config: pytest.Config) -> None:
        self._config = config

    def pytest_warden_worker_configure(self, worker: WorkerSession) -> None:
        self._worker = worker
        if not worker.is_single:
            self._config.option.store_durations = False

    def pytest_warden_condemned(self) -> None:
        writer = self._config.pluginmanager.get_plugin("pytestsplitcacheplugin")
        handover.leave_to_replacement(self._worker, writer, ["pytest_sessionfinish"])
