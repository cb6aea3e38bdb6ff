"""Running one shard."""

from __future__ import annotations

from pytest_warden.config.settings import Needs
from pytest_warden.config.values import Sources
from pytest_warden.controller.context import ControllerContext
from pytest_warden.features.shards import settings
from pytest_warden.features.shards.properties import PropertySender
from pytest_warden.features.shards.results import Results
from pytest_warden.features.shards.selection import Assignment, Selection
from pytest_warden.worker.context import WorkerContext


def pytest_warden_needs(given: Sources) -> Needs | None:
    return Needs(supervision=True, hash_seed=settings.HASH_SEED) if settings.read(given) else None


def pytest_warden_controller_start(controller: ControllerContext) -> None:
    config = controller.config
    if shard := settings.read(Sources(config, config.option)):
        config.pluginmanager.register(Results(controller, shard))


def pytest_warden_worker_ready(worker: WorkerContext) -> None:
    for assignment in worker.received(Assignment):
        worker.config.pluginmanager.register(Selection(worker, assignment))
        if not worker.config.getoption("xmlpath", None):
            worker.config.pluginmanager.register(PropertySender(worker))
