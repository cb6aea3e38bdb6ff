"""Makes the report of a phase that raised nothing, without pytest's slow walk over the keywords."""

from __future__ import annotations

from typing import Any

import pytest
from _pytest import runner
from _pytest.mark.structures import NodeKeywords

from pytest_warden import _native
from pytest_warden.fastpath.patcher import Known, Patcher

KNOWN: Known = {
    "_pytest.runner": ("pytest_runtest_makereport",),
    "_pytest.reports": ("TestReport.from_item_and_call",),
    "_pytest.mark.structures": ("NodeKeywords.__iter__",),
}


def _make_report(item: Any, call: pytest.CallInfo[None]) -> Any:
    if call.excinfo is not None:
        return NotImplemented
    names: list[str] = []
    node = item
    while node is not None:
        keywords = node.keywords
        if type(keywords) is not NodeKeywords:
            return NotImplemented
        names += keywords._markers
        node = keywords.parent
    sections = item._report_sections
    return pytest.TestReport(
        item.id,
        item.location,
        dict.fromkeys(names, 1),
        "passed",
        None,
        call.when,  # type: ignore[arg-type]
        sections and [(f"Captured {key} {when}", text) for when, key, text in sections],
        call.duration,
        call.start,
        call.stop,
        item.user_properties,
    )


def install(patcher: Patcher) -> None:
    patcher.replace_hook(
        runner, "pytest_runtest_makereport", lambda stock: _native.Shortcut(_make_report, stock)
    )
