"""Reporting plugins that have never heard of xdist: only the controller's copy may report.

The controller sees every result. A copy in a worker would write its share of them a second time,
or empty the file as it starts. A conftest's own hooks are left to run in both places.
"""

from __future__ import annotations

import inspect
import io
import os
import re
import sys
from collections.abc import Generator, Iterator
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

import pytest

from pytest_warden.pytest_api import hooks, parser
from pytest_warden.worker.context import WorkerContext

if TYPE_CHECKING:
    from pytest_warden.controller.nodes import Node

_KEY = "warden_reporters"
_AWARE = re.compile(rb"workerinput|slaveinput|xdist|PYTEST_WARDEN_WORKER|PYTEST_XDIST")
_RESULTS = {
    *("pytest_runtest_logstart", "pytest_runtest_logreport", "pytest_runtest_logfinish"),
    *("pytest_collectreport", "pytest_warning_recorded", "pytest_sessionfinish"),
}
# A plugin with only these needs nothing from a worker.
_OBSERVING = _RESULTS | {
    *("pytest_addoption", "pytest_addhooks", "pytest_configure", "pytest_unconfigure"),
    *("pytest_sessionstart", "pytest_report_header", "pytest_terminal_summary"),
    *("pytest_internalerror", "pytest_keyboard_interrupt"),
}
# With these too it gathers in the worker, but still cannot change a result from what it is told.
_GATHERING = _OBSERVING | {
    *("pytest_runtest_makereport", "pytest_report_teststatus", "pytest_collection_finish"),
    *("pytest_collection_modifyitems", "pytest_itemcollected", "pytest_deselected"),
    *("pytest_collectstart", "pytest_report_collectionfinish"),
}


def _module(plugin: object) -> ModuleType | None:
    return plugin if isinstance(plugin, ModuleType) else sys.modules.get(type(plugin).__module__)


def _hook_names(config: pytest.Config, plugin: object) -> set[str]:
    callers = config.pluginmanager.get_hookcallers(plugin) or []
    members = vars(plugin if isinstance(plugin, ModuleType) else type(plugin)).values()
    return {c.name for c in callers} | {"fixture" for m in members if hooks.is_fixture(m)}


def _is_aware(plugins: list[object]) -> bool:
    files = {getattr(_module(plugin), "__file__", None) for plugin in plugins}
    return any(file and _AWARE.search(Path(file).read_bytes()) for file in files)


def _open_files(plugin: object) -> Iterator[str]:
    for file in getattr(plugin, "__dict__", {}).values():
        name = getattr(file, "name", None) if isinstance(file, io.IOBase) else None
        if isinstance(name, str) and not file.closed and file.writable():
            yield os.path.abspath(name)


def _kind(plugin: object) -> str:
    return (
        getattr(plugin, "__name__", None)
        or f"{type(plugin).__module__}.{type(plugin).__qualname__}"
    )


class Controller:
    def __init__(self, config: pytest.Config, disabled: list[str]) -> None:
        self._config, self._disabled = config, disabled
        self._before_configure = config.pluginmanager.get_plugins()
        self._orders: dict[str, Any] | None = None

    def pytest_configure_node(self, node: Node) -> None:
        self._orders = self._orders or self._decide()
        node.workerinput[_KEY] = self._orders

    def _decide(self) -> dict[str, Any]:
        config, manager = self._config, self._config.pluginmanager
        for name in self._disabled:
            if not manager.has_plugin(name):
                raise pytest.UsageError(
                    f"--warden-disable-worker-plugin: no plugin is named {name!r}"
                )
        off, muted, files = list(self._disabled), [], set[str]()
        for hook in hooks.foreign(config, "pytest_runtest_logreport"):
            reporter = hook.plugin
            package = hooks.package_of(reporter)
            family = [p for p in manager.get_plugins() if hooks.package_of(p) == package]
            if hooks.is_conftest(reporter) or not self._is_turned_on(reporter) or _is_aware(family):
                continue
            files.update(_open_files(reporter))
            if all(
                _hook_names(config, p) <= _OBSERVING and not hooks.is_conftest(p) for p in family
            ):
                off += [str(manager.get_name(p)) for p in family if isinstance(p, ModuleType)]
            if _hook_names(config, reporter) <= _GATHERING:
                muted.append(_kind(reporter))
        return {"off": off, "muted": muted, "files": sorted(files)}

    def _is_turned_on(self, plugin: object) -> bool:
        """Whether it was registered on demand, or reads an option that the user gave."""
        if plugin not in self._before_configure:
            return True
        module = _module(plugin)
        source = inspect.getsource(module) if module and hasattr(module, "__file__") else ""
        return any(
            f'"{flag}"' in source.replace("'", '"') for flag in parser.given_flags(self._config)
        )


class Worker:
    def __init__(self, worker: WorkerContext) -> None:
        self._worker, self._config = worker, worker.config
        self._muted: list[str] = []
        self._diverted: dict[str, object] = {}

    def pytest_warden_worker_configure(self, config: Any) -> None:
        worker = self._worker
        orders = config.workerinput.pop(_KEY)
        self._muted = orders["muted"]
        for name in orders["off"]:
            config.pluginmanager.set_blocked(name)
        # One that stays opens its file as it is configured, and so is given another.
        for name, value in vars(config.option).items() if orders["files"] else ():
            if isinstance(value, (str, Path)) and os.path.abspath(value) in orders["files"]:
                self._diverted[name] = value
                setattr(
                    config.option, name, type(value)(worker.run_folder / f"{name}.{os.getpid()}")
                )

    @pytest.hookimpl(wrapper=True)
    def pytest_collection(self) -> Generator[None, object, object]:
        vars(self._config.option).update(self._diverted)
        for plugin in self._config.pluginmanager.get_plugins() if self._muted else ():
            if _kind(plugin) in self._muted:
                hooks.remove(self._config, plugin, _RESULTS)
        return (yield)
