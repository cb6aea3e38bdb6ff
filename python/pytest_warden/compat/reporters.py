"""Reporting plugins that do not support xdist: only the controller's copy may report.

The controller sees every result. A copy in a worker would write its share of them a second time,
or empty the file as it starts. A conftest's own hooks are left to run in both places.
"""

from __future__ import annotations

import functools
import io
import os
import sys
from collections.abc import Generator, Iterator
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, TypedDict

import pytest

from pytest_warden.compat import introspection
from pytest_warden.pytest_api import hooks, parser
from pytest_warden.worker.context import WorkerContext

if TYPE_CHECKING:
    from pytest_warden.controller.nodes import Node

_KEY = "warden_reporters"
# A plugin that has one of these hooks, or a name or constant with one of these parts, handles
# workers itself.
_XDIST_HOOKS = {"pytest_configure_node", "pytest_testnodeready", "pytest_testnodedown"}
_WORKER_NAMES = ("workerinput", "slaveinput", "xdist", "PYTEST_WARDEN_WORKER", "PYTEST_XDIST")
_RESULTS = {
    *("pytest_runtest_logstart", "pytest_runtest_logreport", "pytest_runtest_logfinish"),
    *("pytest_collectreport", "pytest_warning_recorded", "pytest_sessionfinish"),
}
# A plugin with only these hooks needs nothing from a worker.
_OBSERVING = _RESULTS | {
    *("pytest_addoption", "pytest_addhooks", "pytest_configure", "pytest_unconfigure"),
    *("pytest_sessionstart", "pytest_report_header", "pytest_terminal_summary"),
    *("pytest_internalerror", "pytest_keyboard_interrupt"),
}
# A plugin with these hooks too gathers data in the worker, but can do without _RESULTS there.
_GATHERING = _OBSERVING | {
    *("pytest_runtest_makereport", "pytest_report_teststatus", "pytest_collection_finish"),
    *("pytest_collection_modifyitems", "pytest_itemcollected", "pytest_deselected"),
    *("pytest_collectstart", "pytest_report_collectionfinish"),
}


class _Plan(TypedDict):
    """What each worker must do about the reporting plugins."""

    # The names of the plugins to block.
    off: list[str]
    # The qualified names of the plugins that stay, but lose their result hooks.
    muted: list[str]
    # The files that the controller's plugins have open for writing.
    files: list[str]


def _module(plugin: object) -> ModuleType | None:
    return plugin if isinstance(plugin, ModuleType) else sys.modules.get(type(plugin).__module__)


def _hook_names(config: pytest.Config, plugin: object) -> set[str]:
    callers = config.pluginmanager.get_hookcallers(plugin) or []
    members = vars(plugin if isinstance(plugin, ModuleType) else type(plugin)).values()
    return {c.name for c in callers} | {"fixture" for m in members if hooks.is_fixture(m)}


@functools.cache
def _symbols(module: ModuleType | None) -> set[str]:
    return introspection.symbols(module) if module else set()


def _supports_workers(config: pytest.Config, plugins: list[object]) -> bool:
    if any(_hook_names(config, plugin) & _XDIST_HOOKS for plugin in plugins):
        return True
    symbols = (symbol for plugin in plugins for symbol in _symbols(_module(plugin)))
    return any(name in symbol for symbol in symbols for name in _WORKER_NAMES)


def _open_files(plugin: object) -> Iterator[str]:
    for file in getattr(plugin, "__dict__", {}).values():
        name = getattr(file, "name", None) if isinstance(file, io.IOBase) else None
        if isinstance(name, str) and not file.closed and file.writable():
            yield os.path.abspath(name)


def _qualified_name(plugin: object) -> str:
    return (
        getattr(plugin, "__name__", None)
        or f"{type(plugin).__module__}.{type(plugin).__qualname__}"
    )


class Controller:
    """Decides which plugins must not report from the workers."""

    def __init__(self, config: pytest.Config, disabled: list[str]) -> None:
        self._config, self._disabled = config, disabled
        self._before_configure = config.pluginmanager.get_plugins()
        self._plan: _Plan | None = None

    def pytest_configure_node(self, node: Node) -> None:
        self._plan = self._plan or self._decide()
        node.workerinput[_KEY] = self._plan

    def _decide(self) -> _Plan:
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
            if (
                hooks.is_conftest(reporter)
                or not self._is_turned_on(reporter)
                or _supports_workers(config, family)
            ):
                continue
            files.update(_open_files(reporter))
            if all(
                _hook_names(config, p) <= _OBSERVING and not hooks.is_conftest(p) for p in family
            ):
                off += [str(manager.get_name(p)) for p in family if isinstance(p, ModuleType)]
            if _hook_names(config, reporter) <= _GATHERING:
                muted.append(_qualified_name(reporter))
        return {"off": off, "muted": muted, "files": sorted(files)}

    def _is_turned_on(self, plugin: object) -> bool:
        """Whether the plugin was registered on demand, or names an option that the user gave."""
        if plugin not in self._before_configure:
            return True
        return not _symbols(_module(plugin)).isdisjoint(parser.given_flags(self._config))


class Worker:
    """Blocks or mutes those plugins, and keeps them away from the controller's files."""

    def __init__(self, worker: WorkerContext) -> None:
        self._worker, self._config = worker, worker.config
        self._muted: list[str] = []
        self._diverted: dict[str, object] = {}

    def pytest_warden_worker_configure(self, config: pytest.Config) -> None:
        worker = self._worker
        plan: _Plan = vars(config)["workerinput"].pop(_KEY)
        self._muted = plan["muted"]
        for name in plan["off"]:
            config.pluginmanager.set_blocked(name)
        # A plugin that stays opens its file in pytest_configure, so it gets a scratch file instead.
        if not plan["files"]:
            return
        for name, value in vars(config.option).items():
            if isinstance(value, (str, Path)) and os.path.abspath(value) in plan["files"]:
                self._diverted[name] = value
                scratch = worker.run_folder / f"{name}.{os.getpid()}"
                setattr(config.option, name, type(value)(scratch))

    @pytest.hookimpl(wrapper=True)
    def pytest_collection(self) -> Generator[None, object, object]:
        vars(self._config.option).update(self._diverted)
        for plugin in self._config.pluginmanager.get_plugins() if self._muted else ():
            if _qualified_name(plugin) in self._muted:
                hooks.remove(self._config, plugin, _RESULTS)
        return (yield)
