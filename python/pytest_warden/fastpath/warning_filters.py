"""Reuses the list of warning filters from one test to the next.

pytest parses and inserts every configured filter again for each test. The result is the same
for as long as the filters before the test and the configuration are.
"""

from __future__ import annotations

import sys
import warnings
from collections.abc import Callable
from typing import Any

import pytest
from _pytest import warnings as pytest_warnings

from pytest_warden import _native
from pytest_warden.config import marks
from pytest_warden.fastpath.patcher import Known, Patcher

KNOWN: Known = {
    "_pytest.warnings": ("pytest_runtest_protocol", "catch_warnings_for_item"),
    "_pytest.config": ("Config._catch_configured_warnings", "apply_warning_filters"),
    "_pytest.nodes": ("Node.iter_markers", "Node.iter_markers_with_node", "Node.iter_parents"),
}


def install(patcher: Patcher) -> None:
    config = patcher.config
    # With that flag, the filters are in a context variable.
    if getattr(sys.flags, "context_aware_warnings", False):
        return
    known_inputs: object = None
    known_filters: list[Any] | None = None

    def configured_filters() -> list[Any] | None:
        """``None`` if applying them gives a warning, which each test must then get."""
        nonlocal known_inputs, known_filters
        given = config.getini("filterwarnings"), config.known_args_namespace.pythonwarnings or []
        inputs = [warnings.filters, *given, sys.warnoptions]
        if inputs != known_inputs:
            known_inputs = list(map(list, inputs))
            with config._catch_configured_warnings(record=True) as raised:
                known_filters = None if raised else list(warnings.filters)
        return known_filters

    def enter(item: pytest.Item) -> Callable[[object], object] | None:
        if marks.may_have(item, ("filterwarnings",)) or (filters := configured_filters()) is None:
            return None
        ihook, nodeid, scope = item.ihook, item.nodeid, warnings.catch_warnings(record=True)
        recorded = scope.__enter__()
        warnings.filters[:] = filters  # type: ignore[index]

        def leave(result: object) -> object:
            try:
                for warning in recorded:
                    ihook.pytest_warning_recorded.call_historic(
                        kwargs={
                            "warning_message": warning,
                            "nodeid": nodeid,
                            "when": "runtest",
                            "location": None,
                        }
                    )
            finally:
                scope.__exit__(None, None, None)
            return result

        return leave

    patcher.replace_hook(
        pytest_warnings, "pytest_runtest_protocol", lambda stock: _native.Wrapper(enter, stock)
    )
