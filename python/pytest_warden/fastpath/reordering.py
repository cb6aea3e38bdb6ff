"""Skips the sorting of tests by their wide parameters, if no test has one."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import pytest
from _pytest import fixtures
from _pytest.scope import Scope

from pytest_warden import _native
from pytest_warden.fastpath.patcher import Known, Patcher

KNOWN: Known = {"_pytest.fixtures": ("reorder_items", "reorder_items_atscope", "get_param_argkeys")}


def _reorder(items: Sequence[pytest.Item]) -> Any:
    for item in items:
        if callspec := getattr(item, "callspec", None):
            for scope in callspec._arg2scope.values():
                if scope is not Scope.Function:
                    return NotImplemented
    return list(dict.fromkeys(items))


def install(patcher: Patcher) -> None:
    patcher.set(fixtures, "reorder_items", _native.Shortcut(_reorder, fixtures.reorder_items))
