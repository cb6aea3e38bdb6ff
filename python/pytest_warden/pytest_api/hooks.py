"""Changing single hook implementations of a plugin that otherwise stays."""

from __future__ import annotations

import copy
import os
from collections.abc import Callable, Generator, Iterable
from typing import Any

import pluggy
import pytest


def _set_function(hook: pluggy.HookImpl, function: object) -> None:
    """pluggy declares the attribute final, but reads it anew for each call."""
    hook.function = function  # type: ignore[misc,assignment]


def remove(config: pytest.Config, plugin: object, names: Iterable[str] | None = None) -> None:
    """Takes the plugin out of the named hooks, or out of all."""
    for caller in config.pluginmanager.get_hookcallers(plugin) or []:
        if names is None or caller.name in names:
            # pluggy 1.3 does not copy the list for a call, and one may be in progress.
            caller._hookimpls = list(caller._hookimpls)  # type: ignore[misc]
            caller._remove_plugin(plugin)


def disable(config: pytest.Config, plugin: object, keep: Iterable[str]) -> None:
    """Takes the plugin out of all other hooks, even out of a call that is in progress."""

    def pass_on(*_: object) -> Generator[None, object, object]:
        return (yield)

    names = {caller.name for caller in config.pluginmanager.get_hookcallers(plugin) or []} - {*keep}
    for hook in (hook for name in names for hook in implementations(config, name)):
        if hook.plugin is plugin:
            _set_function(hook, pass_on if hook.wrapper or hook.hookwrapper else lambda *_: None)
    remove(config, plugin, names)


def caller_for(
    config: pytest.Config, name: str, is_wanted: Callable[[object], bool]
) -> pluggy.HookCaller:
    """The hook, with only the implementations of the wanted plugins."""
    caller: pluggy.HookCaller = copy.copy(getattr(config.pluginmanager.hook, name))
    caller._hookimpls = [hook for hook in caller._hookimpls if is_wanted(hook.plugin)]  # type: ignore[misc]
    return caller


def caller_for_these(config: pytest.Config, name: str, plugins: list[object]) -> pluggy.HookCaller:
    return caller_for(config, name, lambda plugin: any(plugin is each for each in plugins))


def foreign_caller(config: pytest.Config, name: str) -> pluggy.HookCaller:
    return caller_for(config, name, is_foreign)


def implementations(config: pytest.Config, name: str) -> list[pluggy.HookImpl]:
    return list(getattr(config.pluginmanager.hook, name).get_hookimpls())


def replace(config: pytest.Config, plugin: object, name: str, function: object) -> None:
    """Replaces the plugin's implementation of a hook, and keeps its place in the call order."""
    for hook in implementations(config, name):
        if hook.plugin is plugin:
            _set_function(hook, function)


def answer(config: pytest.Config, name: str, result: object) -> None:
    """From inside a wrapper: gives the call this result, without running the plugins."""
    for hook in implementations(config, name):
        if not (hook.wrapper or hook.hookwrapper):
            _set_function(hook, lambda *_: result)


def package_of(plugin: object) -> str:
    """The top-level package or module that defines a plugin."""
    name: str = getattr(plugin, "__module__", None) or getattr(plugin, "__name__", "")
    return name.partition(".")[0]


def foreign(config: pytest.Config, name: str) -> list[Any]:
    """The ``HookImpl`` objects that are neither pytest's nor warden's.

    They are untyped, so that callers can use the attributes of a foreign plugin.
    """
    return [hook for hook in implementations(config, name) if is_foreign(hook.plugin)]


def is_foreign(plugin: object) -> bool:
    """Whether the plugin is neither pytest's nor warden's."""
    return plugin is not None and package_of(plugin) not in ("_pytest", "pytest_warden")


def is_traced(config: pytest.Config) -> bool:
    """Whether something watches every hook call, as ``--debug`` does."""
    return config.pluginmanager._inner_hookexec.__name__ != "_multicall"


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
