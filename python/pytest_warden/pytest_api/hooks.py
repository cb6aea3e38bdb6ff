"""Changing single hook implementations of a plugin that otherwise stays."""

from __future__ import annotations

import copy
import os
from collections.abc import Callable, Generator, Iterable
from typing import Any

import pytest


def remove(config: pytest.Config, plugin: object, names: Iterable[str] | None = None) -> None:
    """Takes the plugin out of the named hooks, or out of all."""
    for caller in config.pluginmanager.get_hookcallers(plugin) or []:
        if names is None or caller.name in names:
            # pluggy 1.3 does not copy the list for a call, and one may be in progress.
            caller._hookimpls = list(caller._hookimpls)  # type: ignore[misc]
            caller._remove_plugin(plugin)


def disable(config: pytest.Config, plugin: object, keep: Iterable[str]) -> None:
    """Takes the plugin out of all other hooks, even out of a call that is in progress."""

    def pass_on(*_: object) -> Generator[None, Any, Any]:
        return (yield)

    names = {caller.name for caller in config.pluginmanager.get_hookcallers(plugin) or []} - {*keep}
    for hook in (hook for name in names for hook in implementations(config, name)):
        if hook.plugin is plugin:
            hook.function = pass_on if hook.wrapper or hook.hookwrapper else lambda *_: None
    remove(config, plugin, names)


def caller_for(config: pytest.Config, name: str, is_wanted: Callable[[object], bool]) -> Any:
    """The hook, with only the implementations of the wanted plugins."""
    caller = copy.copy(getattr(config.pluginmanager.hook, name))
    caller._hookimpls = [hook for hook in caller._hookimpls if is_wanted(hook.plugin)]
    return caller


def caller_for_these(config: pytest.Config, name: str, plugins: list[object]) -> Any:
    return caller_for(config, name, lambda plugin: any(plugin is each for each in plugins))


def foreign_caller(config: pytest.Config, name: str) -> Any:
    return caller_for(config, name, is_foreign)


def implementations(config: pytest.Config, name: str) -> list[Any]:
    """Each has ``plugin``, ``plugin_name``, ``wrapper``, ``hookwrapper`` and ``function``."""
    return list(getattr(config.pluginmanager.hook, name).get_hookimpls())


def replace(config: pytest.Config, plugin: object, name: str, function: object) -> None:
    """Puts another function in the place, and so the order, of the plugin's."""
    for hook in implementations(config, name):
        if hook.plugin is plugin:
            hook.function = function


def answer(config: pytest.Config, name: str, result: object) -> None:
    """From inside a wrapper: gives the call this result, without running the plugins."""
    for hook in implementations(config, name):
        if not (hook.wrapper or hook.hookwrapper):
            hook.function = lambda *_: result


def package_of(plugin: object) -> str:
    """The top-level package or module that defines a plugin."""
    name: str = getattr(plugin, "__module__", None) or getattr(plugin, "__name__", "")
    return name.partition(".")[0]


def foreign(config: pytest.Config, name: str) -> list[Any]:
    """The implementations that are neither pytest's nor ours."""
    return [hook for hook in implementations(config, name) if is_foreign(hook.plugin)]


def is_foreign(plugin: object) -> bool:
    return plugin is not None and package_of(plugin) not in ("_pytest", "pytest_warden")


def is_conftest(plugin: object) -> bool:
    return os.path.basename(str(getattr(plugin, "__file__", ""))) == "conftest.py"


def is_argument_taken(config: pytest.Config, argument: str) -> bool:
    """Whether any foreign implementation of any hook has this argument."""
    hooks = (hook for name in vars(config.pluginmanager.hook) for hook in foreign(config, name))
    return any(argument in (*hook.argnames, *hook.kwargnames) for hook in hooks)


def is_fixture(member: object) -> bool:
    kind = type(member).__name__
    marked = kind == "function" and hasattr(member, "_pytestfixturefunction")
    return marked or kind == "FixtureFunctionDefinition"


def unblock(config: pytest.Config, name: str) -> None:
    """Undoes ``-p no:NAME``. The public method needs a later pluggy than pytest 8.0 does."""
    if config.pluginmanager.is_blocked(name):
        del config.pluginmanager._name2plugin[name]
