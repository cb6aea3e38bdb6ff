"""Rebuilding reports in another process, including what pytest's serialisation loses."""

from __future__ import annotations

from typing import Any

import pytest
from _pytest._code.code import TerminalRepr
from _pytest._io import TerminalWriter

from pytest_warden.pytest_api import hooks

WAS_REPR = "$warden_was_repr"
STATUS = "$warden_status"


class _Text(TerminalRepr):
    """A ``longrepr`` that only prints a text.

    pytest would take a bare string for the failure's message, and print it in the short summary.
    """

    def __init__(self, text: str) -> None:
        self._text = text

    def toterminal(self, tw: TerminalWriter) -> None:
        tw.line(self._text)


def crash_longrepr(path: str, line: int, text: str) -> dict[str, Any]:
    """A text as a serialised exception, so that summaries and JUnit get its headline."""
    entry = {"type": "ReprEntryNative", "data": {"lines": [f"{text}\n"]}}
    return {
        "reprcrash": {"path": path, "lineno": line, "message": text.partition("\n")[0]},
        "reprtraceback": {"reprentries": [entry], "extraline": None, "style": "native"},
        "sections": [],
        "chain": None,
    }


def deserialise(config: pytest.Config, data: dict[str, Any]) -> Any:
    was_repr = data.pop(WAS_REPR, False)
    report = config.hook.pytest_report_from_serializable(config=config, data=data)
    if report is None:
        raise pytest.UsageError(
            f"pytest {pytest.__version__} cannot read a report of the type "
            f"{data.get('$report_type')}: use the pytest and the plugins that ran the tests"
        )
    if was_repr:
        report.longrepr = _Text(report.longrepr)
    if context := data.get("_subtest.context"):
        # These are reprs already, of which pytest has just taken the repr again.
        object.__setattr__(report.context, "kwargs", context["kwargs"])
    return report


def deserialise_plainly(data: dict[str, Any]) -> pytest.TestReport:
    """Rebuilds a report without calling the hooks of plugins."""
    return pytest.TestReport._from_json(data)


def status_from_worker(report: pytest.TestReport | pytest.CollectReport) -> object:
    """The category, letter and word that the worker chose, unless the outcome has changed since."""
    status: object
    outcome, status = vars(report).get(STATUS, (None, None))
    return status if outcome == report.outcome else None


def without_origin(report: pytest.TestReport) -> pytest.TestReport:
    """A copy without what the controller adds for the sake of xdist's plugins."""
    copy = object.__new__(type(report))
    added = ("node", "worker_id", "item_index", "testrun_uid", STATUS)
    vars(copy).update({name: value for name, value in vars(report).items() if name not in added})
    return copy


def is_serialised_by_pytest_alone(config: pytest.Config) -> bool:
    """Whether no plugin takes part in serialising reports.

    If none does, ``Quiet`` reports can skip the hooks, which would only copy them.
    """
    names = ("pytest_report_to_serializable", "pytest_report_from_serializable")
    return not any(hooks.foreign(config, name) for name in names)


class Quiet:
    """The short form of a report that says only that a phase passed, and when.

    Most reports are of this kind, so only their timing is sent to the controller.
    """

    _BLANK = vars(pytest.TestReport("", ("", 0, ""), {}, "passed", None, "call"))
    _FIELDS = len(_BLANK)

    @classmethod
    def matches(cls, report: pytest.TestReport) -> bool:
        fields = report.__dict__
        return (
            fields["outcome"] == "passed"
            and len(fields) == cls._FIELDS
            and type(report) is pytest.TestReport
            and not (fields["longrepr"] or fields["sections"] or fields["user_properties"])
        )

    @staticmethod
    def common_fields(
        nodeid: str, location: tuple[str, int | None, str], keywords: dict[str, int]
    ) -> dict[str, Any]:
        """The attributes that all quiet reports of one test share."""
        return vars(pytest.TestReport(nodeid, location, keywords, "passed", None, "call"))  # type: ignore[arg-type]

    @staticmethod
    def build(common: dict[str, Any], message: tuple[Any, ...]) -> pytest.TestReport:
        """``message`` has the fields of a ``QuietReport``."""
        report = object.__new__(pytest.TestReport)
        report.__dict__ = fields = common.copy()
        fields["when"], fields["duration"], fields["start"], fields["stop"], _ = message
        fields["sections"], fields["user_properties"] = [], []
        return report
