"""What other plugins need in order to work under ``--warden``: a module for each.

A module may define ``Controller(config)`` and ``Worker(context)``. Each is registered as a plugin.
A class that has no use for that argument leaves out ``__init__``.
"""

from __future__ import annotations

import importlib
import sys
from types import ModuleType
from typing import TYPE_CHECKING

import pytest

from pytest_warden.compat import coverage_run, timeout, xdist
from pytest_warden.config import options
from pytest_warden.pytest_api import hooks
from pytest_warden.runtime import single
from pytest_warden.worker.context import WorkerContext

if TYPE_CHECKING:
    from pytest_warden.config.settings import Settings

# Maps the package of a plugin to its module in this folder.
_MODULES = {
    "allure_pytest": "allure",
    "pytest_asyncio_cooperative": "cooperative",
    "pytest_base_url": "base_url",
    "pytest_bdd": "bdd",
    "pytest_benchmark": "benchmark",
    "pytest_cov": "cov",
    "pytest_forked": "forked",
    "pytest_html": "html",
    "pytest_playwright": "playwright",
    "pytest_playwright_asyncio": "playwright",
    "pytest_randomly": "seeds",
    "pytest_rerunfailures": "rerunfailures",
    "pytest_retry": "retry",
    "pytest_split": "split",
    "pytest_sugar": "sugar",
    "pytest_timeout": "timeout",
    "random_order": "seeds",
    "syrupy": "syrupy",
    "testmon": "testmon",
}


def install(config: pytest.Config) -> None:
    """Called in the controller and in each worker, before the conftests load."""
    xdist.install(config)
    timeout.install(config)
    options.allow_numbers_in_ini(config)


def _modules(config: pytest.Config) -> list[ModuleType]:
    """The modules for the plugins that are present."""
    present = {hooks.package_of(plugin) for _, plugin in config.pluginmanager.list_name_plugin()}
    names = sorted({_MODULES[package] for package in present & _MODULES.keys()})
    if any(not isinstance(plugin, str) for plugin in config.invocation_params.plugins or ()):
        names.append("plugin_objects")
    return [importlib.import_module(f"{__name__}.{name}") for name in names]


def _create(kind: type, argument: object) -> object:
    return kind(argument) if "__init__" in vars(kind) else kind()


def prepare_controller(config: pytest.Config, supervised: bool) -> None:
    """Sets xdist's options early, because pytest-cov reads them before any conftest loads."""
    is_parallel = supervised and not single.is_single(config)
    config.known_args_namespace.numprocesses = int(is_parallel)
    config.known_args_namespace.dist = "load" if is_parallel else "no"
    if not single.is_single(config):
        xdist.stand_in(config)


def stop_timing(config: pytest.Config) -> None:
    """Turns pytest-timeout's timers off in a run without workers."""
    if "pytest_timeout" in sys.modules:
        timeout.Controller(config)


def take_over(config: pytest.Config, settings: Settings, run_id: str) -> None:
    """Registers the controller's adapters, once the run is certain to have workers."""
    for module in _modules(config):
        if hasattr(module, "Controller"):
            config.pluginmanager.register(_create(module.Controller, config))
    if single.is_single(config):
        config.option.numprocesses, config.option.dist = None, "no"
        return
    from pytest_warden.compat import reporters

    xdist.take_over(config, settings, run_id)
    config.pluginmanager.register(reporters.Controller(config, settings.disabled_plugins))


def prepare_worker(worker: WorkerContext, coverage_settings: bytes | None) -> None:
    """Registers the worker's adapters."""
    config, register = worker.config, worker.config.pluginmanager.register
    if coverage_settings:
        register(coverage_run.Worker(worker, coverage_settings))
    register(xdist.Worker(worker))
    if not worker.is_single:
        xdist.stand_in(config)
    for module in _modules(config):
        if hasattr(module, "Worker"):
            register(_create(module.Worker, worker))
    if not worker.is_single:
        from pytest_warden.compat import reporters

        register(reporters.Worker(worker))
