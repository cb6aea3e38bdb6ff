"""Leaves out the second of pytest's two garbage collections at the end of a session.

The second is for what is let go of after the first. It stays if a foreign plugin runs in between.
"""

from __future__ import annotations

import functools
from typing import Any

import pytest
from _pytest import unraisableexception

from pytest_warden.fastpath.patcher import Known, Patcher
from pytest_warden.pytest_api import hooks

KNOWN: Known = {"_pytest.unraisableexception": ("cleanup", "pytest_unconfigure")}


def _is_foreign(clean_up: Any) -> bool:
    function = getattr(clean_up, "__wrapped__", clean_up)
    while isinstance(function, functools.partial):
        function = function.func
    return hooks.is_foreign(function) and hooks.package_of(function) not in ("contextlib", "")


class _LastCollection:
    """A plugin that decides between the hooks and the clean-ups."""

    @pytest.hookimpl(trylast=True)
    def pytest_unconfigure(self, config: Any) -> None:
        others = hooks.foreign(config, "pytest_unconfigure")
        is_late = any(hook.trylast or hook.wrapper or hook.hookwrapper for hook in others)
        clean_ups = (clean_up for _, clean_up in config._cleanup_stack._exit_callbacks)
        if not (is_late or any(map(_is_foreign, clean_ups))):
            config.stash[unraisableexception.gc_collect_iterations_key] = 0


def install(patcher: Patcher) -> None:
    patcher.config.pluginmanager.register(_LastCollection())
