"""pytest-xdist: warden takes its place, whether or not it is installed."""

from __future__ import annotations

import sys
from types import SimpleNamespace

import pytest

from pytest_warden.config import settings
from pytest_warden.controller.nodes import execnet_spec
from pytest_warden.hookspecs import XdistHooks
from pytest_warden.pytest_api import hooks
from pytest_warden.worker.context import WorkerContext


class _AutoCount:
    """Answers ``-n auto``. An editor's plugin wraps this hook, and expects a number."""

    @pytest.hookimpl(trylast=True)
    def pytest_xdist_auto_num_workers(self, config: pytest.Config) -> int:
        return settings.count_automatically(config, config.option)


class _StandIn:
    """An empty plugin named ``xdist``. Plugins look for that name before adding xdist hooks."""


class _DistributedSession:
    """Plugins look for ``dsession`` to learn that they are in a controller, and its size."""

    def __init__(self, config: pytest.Config, workers: int, run_id: str) -> None:
        self.config = config
        specs = [execnet_spec(f"gw{number}") for number in range(workers)]
        self.nodemanager = SimpleNamespace(specs=specs, roots=[], testrunuid=run_id)
        self.sched = SimpleNamespace(numnodes=workers, config=config)

    @pytest.hookimpl(tryfirst=True)
    def pytest_warden_controller_start(self) -> None:
        self.config.hook.pytest_xdist_setupnodes(config=self.config, specs=self.nodemanager.specs)


def _installed_xdist(config: pytest.Config) -> object:
    plugin = sys.modules.get("xdist.plugin")
    return plugin if plugin and config.pluginmanager.is_registered(plugin) else None


def install(config: pytest.Config) -> None:
    if real := _installed_xdist(config):
        names = ["pytest_cmdline_main", "pytest_configure", "pytest_xdist_auto_num_workers"]
        hooks.remove(config, real, names)
    else:
        config.pluginmanager.add_hookspecs(XdistHooks)
    config.pluginmanager.register(_AutoCount())


def stand_in(config: pytest.Config) -> None:
    """In a parallel run, makes sure that a plugin named ``xdist`` is registered."""
    if not _installed_xdist(config):
        hooks.unblock(config, "xdist")
        config.pluginmanager.register(_StandIn(), "xdist")


def take_over(config: pytest.Config, chosen: settings.Settings, run_id: str) -> None:
    """Makes the controller of a parallel run look as xdist's does."""
    option = config.option
    option.numprocesses, option.maxprocesses = chosen.workers, None
    option.tx = ["popen"] * chosen.workers
    if chosen.dist != "test" or option.dist == "no":
        option.dist = chosen.dist.replace("test", "load")
    config.pluginmanager.register(_DistributedSession(config, chosen.workers, run_id), "dsession")


class Worker:
    """Gives xdist's options the values that they have in an xdist worker."""

    def __init__(self, worker: WorkerContext) -> None:
        self._worker = worker
        vars(worker.config.known_args_namespace).update(
            numprocesses=None, dist="no", distload=False
        )

    def pytest_warden_worker_configure(self, config: pytest.Config) -> None:
        worker = self._worker
        vars(config.option).update(numprocesses=None, maxprocesses=None, dist="no", distload=False)
        if not worker.is_single:
            config.option.loadgroup = worker.dist == "loadgroup"
