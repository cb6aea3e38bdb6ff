"""Finds a failure's teardown reports in an index, where pytest searches all reports for each."""

from __future__ import annotations

import collections
from typing import Any

from _pytest.terminal import TerminalReporter

from pytest_warden.fastpath.patcher import Known, Patcher

KNOWN: Known = {
    "_pytest.terminal": ("TerminalReporter._get_teardown_reports", "TerminalReporter.getreports")
}


def install(patcher: Patcher) -> None:
    reporter = patcher.plugin("terminalreporter", TerminalReporter)
    index: dict[object, list[Any]] = collections.defaultdict(list)
    indexed = (0, 0)

    def teardown_reports(node_id: object) -> list[Any]:
        nonlocal indexed
        reports: list[Any] = reporter.stats.get("", [])
        if indexed != (id(reports), len(reports)):
            indexed = id(reports), len(reports)
            index.clear()
            for report in reports:
                if report.when == "teardown":
                    index[report.id].append(report)
        return [report for report in index[node_id] if not hasattr(report, "_pdbshown")]

    if reporter:
        patcher.set(reporter, "_get_teardown_reports", teardown_reports)
