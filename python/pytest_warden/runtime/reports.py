"""pytest's reports and warnings, in the forms in which they cross between processes."""

from __future__ import annotations

import warnings

import pytest

from pytest_warden._native import Phase, PhaseReport, ReportOutcome
from pytest_warden.protocol import wire
from pytest_warden.protocol.messages import Location, RecordedWarning, ReportData
from pytest_warden.pytest_api import hooks
from pytest_warden.pytest_api.reports import WAS_REPR

# The value of report.wasxfail that marks a quarantined test's failure.
QUARANTINED = "quarantined by warden: flaky"

_LONGEST_HEADLINE = 200
_Report = pytest.TestReport | pytest.CollectReport

PHASES = {"setup": Phase.SETUP, "call": Phase.CALL, "teardown": Phase.TEARDOWN}
_OUTCOMES = {
    "passed": ReportOutcome.PASSED,
    "failed": ReportOutcome.FAILED,
    "skipped": ReportOutcome.SKIPPED,
    # The words of pytest-rerunfailures and pytest-retry.
    "rerun": ReportOutcome.RERUN,
    "retried": ReportOutcome.RERUN,
}


def for_engine(report: pytest.TestReport, was_failed: bool) -> PhaseReport:
    """Reduces a report to what the engine needs.

    ``was_failed`` is what pytest's session saw, before the terminal reporter's hooks ran.
    """
    # A subtest's report is of a subclass, and is no phase of its test.
    phase = PHASES.get(report.when) if type(report) is pytest.TestReport else None
    outcome = _OUTCOMES.get(report.outcome, ReportOutcome.OTHER)
    if getattr(report, "wasxfail", None) == QUARANTINED:
        outcome = ReportOutcome.QUARANTINED
    counts_as_failure = was_failed and not hasattr(report, "wasxfail")
    return PhaseReport(phase, outcome, counts_as_failure, float(report.duration or 0))


def serialise(config: pytest.Config, report: _Report) -> ReportData:
    """A report in built-in types only, whatever a plugin has put into it."""
    try:
        data = config.hook.pytest_report_to_serializable(config=config, report=report)
    except Exception:
        # pytest copies a failure's parts, and a plugin may have put anything among them.
        report = _with_text_longrepr(report)
        data = config.hook.pytest_report_to_serializable(config=config, report=report)
    if properties := data.get("user_properties"):
        data["user_properties"] = [tuple(map(wire.plain_or_text, pair)) for pair in properties]
    if not isinstance(data.get("longrepr"), (dict, tuple, type(None))):
        data["longrepr"] = wire.describe(data["longrepr"], str)
        data[WAS_REPR] = not isinstance(report.longrepr, str)
    # A plugin's subclass does not exist in the controller, and pytest refuses unknown types.
    if data.get("$report_type") not in (None, "TestReport", "CollectReport") and not hooks.foreign(
        config, "pytest_report_from_serializable"
    ):
        data["$report_type"] = "CollectReport" if report.when == "collect" else "TestReport"
    result: ReportData = wire.unpack(wire.pack_any(data))
    return result


def _with_text_longrepr(report: _Report) -> _Report:
    copy = object.__new__(type(report))
    vars(copy).update(vars(report), longrepr=wire.describe(report.longrepr, str))
    return copy


def serialise_warning(
    message: warnings.WarningMessage, when: str, nodeid: str, location: Location | None
) -> RecordedWarning:
    category = (message.category.__module__, message.category.__name__)
    place = (message.filename, message.lineno, message.line)
    text = wire.describe(message.message, str)
    fields = (category, text, place, message.source is not None, when, nodeid, location)
    return RecordedWarning(*wire.plain(fields))


def headline(report: _Report) -> str:
    """The line that says why a test failed or was skipped."""
    if isinstance(report.longrepr, tuple):
        text = str(report.longrepr[-1])
    elif crash := getattr(report.longrepr, "reprcrash", None):
        text = str(crash.message)
    else:
        lines = str(report.longrepr or "").strip().splitlines()
        errors = [line[1:] for line in lines if line.startswith("E ")]
        text = (errors or lines or [""])[0]
    return text.strip().partition("\n")[0][:_LONGEST_HEADLINE]
