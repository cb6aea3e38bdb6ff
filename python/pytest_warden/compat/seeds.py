"""pytest-randomly and pytest-random-order: the only worker's replacement has the same seed."""

from __future__ import annotations

from typing import NamedTuple

from pytest_warden.protocol.codec import message
from pytest_warden.runtime import single
from pytest_warden.worker.context import WorkerContext

_OPTIONS = ("randomly_seed", "random_order_seed")


@message("seeds")
class Seeds(NamedTuple):
    """The first worker's seeds, by option."""

    options: dict[str, object]


class Worker:
    """Saves the seeds for a replacement. Several workers share them through xdist's hooks."""

    def __init__(self, worker: WorkerContext) -> None:
        self._worker, self._config = worker, worker.config

    def pytest_warden_worker_configure(self) -> None:
        for seeds in self._worker.received(Seeds):
            vars(self._config.option).update(seeds.options)

    def pytest_sessionstart(self) -> None:
        if single.is_first_worker(self._config):
            options = vars(self._config.option)
            seeds = {name: options[name] for name in _OPTIONS if name in options}
            self._worker.keep(Seeds(seeds))
