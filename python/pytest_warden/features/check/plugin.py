"""The plugin that each compared run loads. It applies the request, and starts the recorder.

PYTEST_DONT_REWRITE
"""

from __future__ import annotations

import contextlib
from collections.abc import Generator
from pathlib import Path

import pytest

from pytest_warden.features.check import arguments, state
from pytest_warden.features.check.recorder import Recorder
from pytest_warden.features.check.request import FLAG, Request

_PREPARATION = "warden-check"


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("warden").addoption(FLAG, metavar="DIR", help="Used by pytest-warden check.")


def pytest_plugin_registered(plugin: object, manager: pytest.PytestPluginManager) -> None:
    # The hook that is registered last runs first, and warden must see the changed arguments.
    if getattr(plugin, "__name__", None) == "pytest_warden.plugin":
        manager.register(Preparation(), _PREPARATION)


def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    if not early_config.pluginmanager.has_plugin(_PREPARATION):
        raise pytest.UsageError("pytest has not loaded pytest-warden: pass -p warden")


class Preparation:
    """Applies the request before the conftests load, in every process of the run."""

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_load_initial_conftests(
        self, early_config: pytest.Config, args: list[str]
    ) -> Generator[None]:
        __tracebackhide__ = True
        folder = Path(early_config.known_args_namespace.warden_check_folder)
        request, register = Request.read(folder), early_config.pluginmanager.register
        # Only the process that reports can create the record, since it starts before its workers.
        with contextlib.suppress(FileExistsError):
            register(Recorder(folder))
            state.copy(early_config, request, folder)
        arguments.apply(early_config, args, request, state.redirect(early_config, request, folder))
        register(SharedSeed(request.seed))
        if request.only is not None:
            register(Selection(request.only))
        return (yield)


class SharedSeed:
    """Makes pytest-randomly and pytest-random-order shuffle alike in all runs."""

    def __init__(self, seed: int) -> None:
        self._seed = seed

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_cmdline_main(self, config: pytest.Config) -> Generator[None, object, object]:
        if config.getoption("randomly_seed", None) == "default":
            config.option.randomly_seed = self._seed
        if str(config.getoption("random_order_seed", None)).startswith("default:"):
            config.option.random_order_seed = f"default:{self._seed}"
        return (yield)


class Selection:
    """Narrows a run after collection, so that it imports the same modules as the full run."""

    def __init__(self, nodeids: list[str]) -> None:
        self._positions = {nodeid: position for position, nodeid in enumerate(nodeids)}

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> Generator[None]:
        yield
        chosen = (item for item in items if item.nodeid in self._positions)
        items[:] = sorted(chosen, key=lambda item: self._positions[item.nodeid])
