"""pytest-base-url: it does not read its ini key in an xdist worker, so its fixture is None."""

from __future__ import annotations

import pytest

from pytest_warden.runtime import single
from pytest_warden.worker.context import WorkerContext


class Worker:
    """Reads the key for the plugin."""

    def __init__(self, worker: WorkerContext) -> None:
        self._worker = worker

    def pytest_warden_worker_configure(self, config: pytest.Config) -> None:
        if not single.is_single(config):
            config.option.base_url = config.option.base_url or config.getini("base_url")
