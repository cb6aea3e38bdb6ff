"""A worker's reports and warnings, on their way to the controller's hooks."""

from __future__ import annotations

import copy
import warnings
from collections.abc import Generator
from typing import TYPE_CHECKING, Any

import pytest

from pytest_warden import _native, quarantine, wire
from pytest_warden.private import cache, hooks, terminal
from pytest_warden.private.reports import STATUS, WAS_REPR, Quiet, is_serialised_by_pytest_alone

if TYPE_CHECKING:
    from pytest_warden.worker.session import Worker

_PHASES = {"setup": 0, "call": 1, "teardown": 2}
# pytest's category, letter and word for a phase that has passed.
_PASSED = {"setup": ("", "", ""), "call": ("passed", ".", "PASSED"), "teardown": ("", "", "")}


def serialise(config: pytest.Config, report: Any) -> dict[str, Any]:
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
    # A plugin's subclass does not exist in the controller, and pytest refuses a name it lacks.
    if data.get("$report_type") not in (None, "TestReport", "CollectReport") and not hooks.foreign(
        config, "pytest_report_from_serializable"
    ):
        data["$report_type"] = "CollectReport" if report.when == "collect" else "TestReport"
    result: dict[str, Any] = wire.unpack(wire.pack_any(data))
    return result


def _with_text_longrepr(report: Any) -> Any:
    copy = object.__new__(type(report))
    vars(copy).update(vars(report), longrepr=wire.describe(report.longrepr, str))
    return copy


def serialise_warning(
    message: warnings.WarningMessage, when: str, nodeid: str, location: Any
) -> Any:
    category = (message.category.__module__, message.category.__name__)
    where = (message.filename, message.lineno, message.line)
    text = wire.describe(message.message, str)
    return wire.plain((category, text, where, message.source is not None, when, nodeid, location))


class Reports:
    """Sends each report to the controller, and keeps the running test's outcome."""

    def __init__(self, worker: Worker) -> None:
        self._worker, self._link = worker, worker.link
        self._config = config = worker.config
        reporter = terminal.reporter(config)
        self._counter = reporter and terminal.Counter(reporter)
        # With one worker, the plugins that choose a report's letter and word are only here.
        self._sends_status = worker.is_single and hooks.foreign(config, "pytest_report_teststatus")
        self._may_be_quiet = is_serialised_by_pytest_alone(config)
        # Whether a plugin may read the terminal reporter's counts at the end.
        self.counts_all = False
        self._keywords: object = None
        self._logstarts = 0
        self._is_recording = worker.input["record"]
        self.unlogged: list[pytest.TestReport] = []
        self.quarantined = False
        self.outcome = "passed"
        self._counted: tuple[bool, Any, str] | None = None
        if hooks.foreign(config, "pytest_runtest_logreport"):
            hooks.replace(config, reporter, "pytest_runtest_logreport", self._count_as_reporter)
        else:
            hooks.remove(config, reporter, ["pytest_runtest_logreport"])
        cache.stop_tracking_failures(config)
        if worker.input["quarantine"]:
            config.pluginmanager.register(_Quarantine(self))
        takers = hooks.foreign(config, "pytest_runtest_protocol")
        if any(not (taker.wrapper or taker.hookwrapper) for taker in takers):
            config.pluginmanager.register(_Made(self.unlogged))

    def begin_test(self, quarantined: bool) -> None:
        self.quarantined, self.outcome, self._logstarts = quarantined, "passed", 0
        self._keywords = None

    def send_unlogged(self) -> None:
        """A plugin that reruns tests logs their reports at the end, which a kill forestalls."""
        for report in self.unlogged:
            self._worker.tell("made", serialise(self._config, report))
        self.unlogged.clear()

    def pytest_runtest_logstart(self) -> None:
        self._logstarts += 1
        self.unlogged.clear()
        if self._logstarts > 1:
            self._keywords = None
            self._worker.tell("rerun", None)

    def _count_as_reporter(self, report: pytest.TestReport) -> None:
        """In the place of pytest's reporter. A later hook can add to a report, not recount it."""
        self._counted = report.failed, self.count(report), report.outcome

    @pytest.hookimpl(trylast=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        link = self._link
        if not link.is_owner():
            # A test forked, and its child has run on into pytest.
            _native.exit_now(int(report.failed))
        self.unlogged.clear()
        was_failed, status, outcome = self._counted or (report.failed, None, report.outcome)
        if outcome != report.outcome:
            report = copy.copy(report)
            vars(report)["outcome"] = outcome
        # After a failed subtest, counting the parent's report is what fails it.
        is_quiet = self._may_be_quiet and self.outcome == "passed" and Quiet.matches(report)
        if status is None and (self._sends_status or not is_quiet):
            status = self.count(report)
        if is_quiet and (not self._sends_status or status in (None, _PASSED.get(report.when))):
            self._send_quiet(report, is_counted=status is not None)
            return
        self.judge(report)
        if self._is_recording and type(report) is pytest.TestReport and report.when in _PHASES:
            link.reported(_PHASES[report.when], str(report.outcome), report.duration)
        if was_failed and not hasattr(report, "wasxfail") and not link.condemned():
            link.count_failure()
        data = serialise(self._config, report)
        if self._sends_status and not self.quarantined:
            data[STATUS] = wire.plain((report.outcome, status))
        link.note(wire.pack(("report", data)))
        # Subtests and failures come while the test goes on, so no next phase would send them.
        if not report.passed or type(report) is not pytest.TestReport:
            link.flush()

    def count(self, report: pytest.TestReport) -> tuple[Any, ...] | None:
        """Returns the report's category, letter and word."""
        return tuple(self._counter.count(report)) if self._counter else None

    def _send_quiet(self, report: pytest.TestReport, is_counted: bool) -> None:
        keywords = None
        if report.keywords != self._keywords:
            self._keywords, keywords = report.keywords, report.keywords
        timing = (report.when, float(report.duration), float(report.start), float(report.stop))
        self._link.note(wire.pack_texts(("quiet", (timing, keywords))))
        if self._is_recording:
            self._link.reported(_PHASES[report.when], "passed", timing[1])
        if self._counter and not is_counted and (report.when == "call" or self.counts_all):
            self._counter.count(report, is_plain_pass=report.when == "call")

    def judge(self, report: pytest.TestReport) -> None:
        if report.failed:
            self.outcome = "failed"
            if self.quarantined:
                quarantine.excuse(report)
        elif report.outcome == "rerun":  # type: ignore[comparison-overlap]
            self.outcome = "passed"
        elif report.skipped and self.outcome == "passed" and type(report) is pytest.TestReport:
            self.outcome = "skipped"


class _Quarantine:
    def __init__(self, reports: Reports) -> None:
        self._reports = reports

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        """Before the session counts the failure towards ``--maxfail``."""
        self._reports.judge(report)


class _Made:
    def __init__(self, made: list[pytest.TestReport]) -> None:
        self._made = made

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        self._made.append(report)
        return report
