"""Changing single hook implementations of a plugin that otherwise stays."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import pytest


def remove(config: pytest.Config, plugin: object, names: Iterable[str] | None = None) -> None:
    """Takes the plugin out of the named hooks, or out of all."""
    for caller in config.pluginmanager.get_hookcallers(plugin) or []:
        if names is None or caller.name in names:
            caller._remove_plugin(plugin)


def implementations(config: pytest.Config, name: str) -> list[Any]:
    """Each has ``plugin``, ``plugin_name``, ``wrapper``, ``hookwrapper`` and ``function``."""
    return list(getattr(config.hook, name).get_hookimpls())


def replace(config: pytest.Config, plugin: object, name: str, function: object) -> None:
    """Puts another function in the place, and so the order, of the plugin's."""
    for hook in implementations(config, name):
        if hook.plugin is plugin:
            hook.function = function


def package_of(plugin: object) -> str:
    """The top-level package or module that defines a plugin."""
    name: str = getattr(plugin, "__module__", None) or getattr(plugin, "__name__", "")
    return name.partition(".")[0]


def foreign(config: pytest.Config, name: str) -> list[Any]:
    """The implementations that are neither pytest's nor ours."""
    own = ("_pytest", "pytest_warden")
    return [i for i in implementations(config, name) if package_of(i.plugin) not in own]


def is_fixture(member: object) -> bool:
    kind = type(member).__name__
    marked = kind == "function" and hasattr(member, "_pytestfixturefunction")
    return marked or kind == "FixtureFunctionDefinition"


def unblock(config: pytest.Config, name: str) -> None:
    """Undoes ``-p no:NAME``. The public method needs a later pluggy than pytest 8.0 does."""
    if config.pluginmanager.is_blocked(name):
        del config.pluginmanager._name2plugin[name]
