"""Skips the reporting of errors from threads and finalisers, after a phase that had none."""

from __future__ import annotations

import functools
from collections.abc import Sized
from typing import Any

from _pytest import threadexception, unraisableexception

from pytest_warden import _native
from pytest_warden.fastpath.patcher import Known, Patcher

_HOOKS = ("pytest_runtest_setup", "pytest_runtest_call", "pytest_runtest_teardown")
KNOWN: Known = {
    "_pytest.threadexception": (*_HOOKS, "collect_thread_exception"),
    "_pytest.unraisableexception": (*_HOOKS, "collect_unraisable"),
}


def install(patcher: Patcher) -> None:
    def patch(plugin: object, errors: Sized | None) -> None:
        def report(_item: object) -> Any:
            return NotImplemented if errors else None

        for name in _HOOKS if errors is not None else ():
            patcher.replace_hook(plugin, name, functools.partial(_native.Shortcut, report))

    stash = patcher.config.stash
    patch(threadexception, stash.get(threadexception.thread_exceptions, None))
    patch(unraisableexception, stash.get(unraisableexception.unraisable_exceptions, None))
