"""Running one shard."""

from __future__ import annotations

import pytest

from pytest_warden import _native
from pytest_warden.config.settings import Needs
from pytest_warden.config.values import Sources
from pytest_warden.controller.context import ControllerContext
from pytest_warden.features.shards import placeholder, settings
from pytest_warden.features.shards.properties import PropertySender
from pytest_warden.features.shards.results import Results, Start, make_access_log
from pytest_warden.features.shards.selection import Assignment, Selection
from pytest_warden.runtime import accesses
from pytest_warden.worker.context import WorkerContext

_START = pytest.StashKey[Start]()


def pytest_warden_needs(given: Sources) -> Needs | None:
    return Needs(supervision=True, hash_seed=settings.HASH_SEED) if settings.read(given) else None


def _start(config: pytest.Config, shard: settings.Shard) -> Start:
    if _START not in config.stash:
        placeholder.write(config, shard)
        try:
            inventory = _native.Inventory(config.rootpath, shard.ignored)
        except ValueError as error:
            raise pytest.UsageError(f"--warden-shard-ignore: {error}") from None
        config.stash[_START] = Start(_native.shard_run(shard.run), inventory)
    return config.stash[_START]


def pytest_warden_before_launch(given: Sources) -> None:
    if shard := settings.read(given):
        _start(given.config, shard)


def pytest_warden_controller_start(controller: ControllerContext) -> None:
    config = controller.config
    if shard := settings.read(Sources(config, config.option)):
        config.pluginmanager.register(Results(controller, shard, _start(config, shard)))


def pytest_warden_worker_start(worker: WorkerContext) -> None:
    if settings.read(Sources(worker.config, worker.config.known_args_namespace)):
        accesses.log_to(str(make_access_log(worker.run_folder)))


def pytest_warden_worker_ready(worker: WorkerContext) -> None:
    for assignment in worker.received(Assignment):
        worker.config.pluginmanager.register(Selection(worker, assignment))
        if not worker.config.getoption("xmlpath", None):
            worker.config.pluginmanager.register(PropertySender(worker))
