"""The registry of features. Every pytest run imports this, so it stays light.

A feature is a folder. Its ``__init__`` declares its options, and its ``plugin`` module is a pytest
plugin with the hooks of ``hookspecs``. The controller and the workers know nothing of it.
"""

from __future__ import annotations

import argparse
import importlib
import sys
from typing import TYPE_CHECKING

from pytest_warden.config.feature import Feature, Option
from pytest_warden.config.values import SWITCH, Sources, first

if TYPE_CHECKING:
    import pytest

NAMES = (
    "changed",
    "cluster",
    "debug",
    "event_log",
    "poolwatch",
    "quarantine",
    "replay",
    "resources",
    "run_once",
    "shards",
    "watch",
)

_FEATURES: dict[str, Feature] = {
    name: importlib.import_module(f"{__name__}.{name}").FEATURE for name in NAMES
}
OPTIONS = [option for feature in _FEATURES.values() for option in feature.options]
MARKERS = [marker for feature in _FEATURES.values() for marker in feature.markers]


def notify_of_failed_start(config: pytest.Config) -> None:
    """A clean-up of ``config``. pytest runs it while it handles the exception, if there is one."""
    if sys.exc_info()[1]:
        for feature in _FEATURES.values():
            if feature.on_failed_start:
                feature.on_failed_start(config)


def load(config: pytest.Config, options: argparse.Namespace, without_warden: bool = False) -> None:
    """Registers the plugin of each feature that is asked for, unless that has been done."""

    def is_given(option: Option) -> bool:
        flag = getattr(options, option.key, None)
        if flag is not None and flag is not False:
            return True
        ini = Sources(config, options).ini(option.key)
        return bool(ini[1] if option.metavar else first(SWITCH, ini))

    left_out = (options.warden_without or "").split(",")
    for name, feature in _FEATURES.items():
        if name in left_out or (without_warden and not feature.works_without_warden):
            continue
        is_wanted = feature.is_always_on or any(map(is_given, feature.options))
        if is_wanted and not config.pluginmanager.has_plugin(f"warden-{name}"):
            plugin = importlib.import_module(f"{__name__}.{name}.plugin")
            config.pluginmanager.register(plugin, f"warden-{name}")
