"""Skips the evaluation of ``skip`` and ``xfail`` marks for a test that has none."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import pytest
from _pytest import skipping

from pytest_warden import _native
from pytest_warden.config import marks
from pytest_warden.fastpath.patcher import Known, Patcher

KNOWN: Known = {
    "_pytest.skipping": (
        *("pytest_runtest_setup", "pytest_runtest_call"),
        *("evaluate_skip_marks", "evaluate_xfail_marks"),
    ),
    "_pytest.nodes": ("Node.iter_markers", "Node.iter_markers_with_node", "Node.iter_parents"),
}


def _set_up(item: pytest.Item) -> Any:
    if marks.may_have(item, ("skip", "skipif", "xfail")):
        return NotImplemented
    item.stash[skipping.xfailed_key] = None
    return None


def _enter_call(item: pytest.Item) -> Callable[[object], object] | None:
    if item.stash.get(skipping.xfailed_key, True) is not None or marks.may_have(item, ("xfail",)):
        return None
    return functools.partial(_leave_call, item)


def _leave_call(item: pytest.Item, result: object) -> object:
    """The test may have marked itself while it ran."""
    if marks.may_have(item, ("xfail",)) and item.stash.get(skipping.xfailed_key, None) is None:
        item.stash[skipping.xfailed_key] = skipping.evaluate_xfail_marks(item)
    return result


def install(patcher: Patcher) -> None:
    patcher.replace_hook(
        skipping, "pytest_runtest_setup", functools.partial(_native.Shortcut, _set_up)
    )
    patcher.replace_hook(
        skipping, "pytest_runtest_call", functools.partial(_native.Wrapper, _enter_call)
    )
