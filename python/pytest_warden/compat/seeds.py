"""pytest-randomly and pytest-random-order: the only worker's replacement has the same seed."""

from __future__ import annotations

from typing import TYPE_CHECKING

import pytest

from pytest_warden import single
from pytest_warden.compat import handover

if TYPE_CHECKING:
    from pytest_warden.worker.session import Worker as WorkerSession

_OPTIONS = ("randomly_seed", "random_order_seed")


class Worker:
    """With several workers, these plugins share their seed through xdist's hooks."""

    _worker: WorkerSession

    def __init__(self, config: pytest.Config) -> None:
        self._config = config

    def pytest_warden_worker_configure(self, worker: WorkerSession) -> None:
        self._worker = worker
        for seeds in handover.kept(worker, "seeds"):
            vars(self._config.option).update(seeds)

    def pytest_sessionstart(self) -> None:
        if single.is_first_worker(self._config):
            options = vars(self._config.option)
            seeds = {name: options[name] for name in _OPTIONS if name in options}
            handover.keep(self._worker, "seeds", seeds)
