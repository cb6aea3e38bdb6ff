"""Turning the failure of a flaky test into an expected one."""

from __future__ import annotations

import pytest

REASON = "quarantined by warden: flaky"


def excuse(report: pytest.TestReport) -> None:
    report.outcome = "skipped"
    report.wasxfail = REASON


def is_excused(report: pytest.TestReport) -> bool:
    return getattr(report, "wasxfail", None) == REASON
