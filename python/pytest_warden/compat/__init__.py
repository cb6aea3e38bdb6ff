"""What other plugins need in order to work under ``--warden``: a module for each.

A module may define ``Controller`` and ``Worker``, which are registered as plugins there.
"""

from __future__ import annotations

import importlib
import sys
from typing import TYPE_CHECKING

import pytest

from pytest_warden import hookspecs, options, single
from pytest_warden.compat import handover, timeout, xdist
from pytest_warden.private import hooks

if TYPE_CHECKING:
    from pytest_warden.settings import Settings

# The package that a plugin comes from, and its module here.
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
    """In controller and workers alike, before the conftests load."""
    config.pluginmanager.add_hookspecs(hookspecs)
    xdist.install(config)
    timeout.install(config)
    options.allow_numbers_in_ini(config)


def _register(config: pytest.Config, side: str, *more: str) -> None:
    present = {hooks.package_of(plugin) for _, plugin in config.pluginmanager.list_name_plugin()}
    if any(not isinstance(plugin, str) for plugin in config.invocation_params.plugins or ()):
        more += ("plugin_objects",)
    for name in sorted({_MODULES[package] for package in present & _MODULES.keys()}) + list(more):
        if kind := getattr(importlib.import_module(f"{__name__}.{name}"), side, None):
            config.pluginmanager.register(kind(config))


def prepare_controller(config: pytest.Config, supervised: bool) -> None:
    """pytest-cov decides whether it leads workers before any conftest loads."""
    is_parallel = supervised and not single.is_single(config)
    config.known_args_namespace.numprocesses = int(is_parallel)
    config.known_args_namespace.dist = "load" if is_parallel else "no"
    if not single.is_single(config):
        xdist.stand_in(config)


def stop_timing(config: pytest.Config) -> None:
    """For a run without workers, in which pytest-timeout must not keep the time either."""
    if "pytest_timeout" in sys.modules:
        timeout.Controller(config)


def take_over(config: pytest.Config, settings: Settings, run_id: str) -> None:
    """In a controller that is sure to have workers."""
    _register(config, "Controller")
    if single.is_single(config):
        config.pluginmanager.register(handover.Controller(config))
        config.option.numprocesses, config.option.dist = None, "no"
        return
    xdist.take_over(config, settings, run_id)
    reporters = importlib.import_module(f"{__name__}.reporters")
    config.pluginmanager.register(reporters.Controller(config, settings.disabled_plugins))


def prepare_worker(config: pytest.Config) -> None:
    config.pluginmanager.register(xdist.Worker(config))
    if single.is_single(config):
        _register(config, "Worker")
    else:
        xdist.stand_in(config)
        _register(config, "Worker", "reporters")
