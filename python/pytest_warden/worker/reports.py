"""A worker's reports, on their way to the controller's hooks."""

from __future__ import annotations

import copy
from collections.abc import Generator

import pytest

from pytest_warden import _native
from pytest_warden._native import PhaseReport, ReportOutcome
from pytest_warden.protocol import codec, wire
from pytest_warden.protocol.messages import LogRestarted, QuietReport, Report, UnloggedReport
from pytest_warden.pytest_api import cache, hooks, terminal
from pytest_warden.pytest_api.reports import STATUS, Quiet, is_serialised_by_pytest_alone
from pytest_warden.runtime.reports import PHASES, for_engine, serialise
from pytest_warden.worker.state import WorkerState

# pytest's category, letter and word for a report.
_Status = tuple[object, ...]
_QUIET = codec.name_of(QuietReport)
_PASSED = {"setup": ("", "", ""), "call": ("passed", ".", "PASSED"), "teardown": ("", "", "")}


class Reports:
    """Sends each report to the engine, which derives the outcome and passes the report on."""

    def __init__(self, worker: WorkerState) -> None:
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
        # Whether the running test has logged a failure.
        self.has_failure = False
        # Whether the report was failed, its status and its outcome, as the reporter saw them.
        self._counted: tuple[bool, _Status | None, str] | None = None
        self.made = MadeReports()
        if hooks.foreign(config, "pytest_runtest_logreport"):
            hooks.replace(config, reporter, "pytest_runtest_logreport", self._count_as_reporter)
        else:
            hooks.remove(config, reporter, ["pytest_runtest_logreport"])
        cache.stop_tracking_failures(config)
        takers = hooks.foreign(config, "pytest_runtest_protocol")
        if any(not (taker.wrapper or taker.hookwrapper) for taker in takers):
            config.pluginmanager.register(self.made)

    def begin_test(self) -> None:
        self.has_failure = self.made.has_failure = False
        self._logstarts, self._keywords = 0, None

    def send_unlogged(self) -> None:
        """A plugin that reruns tests logs their reports at the end, which a kill would prevent."""
        for report in self.made.unlogged:
            self._worker.send_whole(UnloggedReport(serialise(self._config, report)))
        self.made.unlogged.clear()

    def pytest_runtest_logstart(self) -> None:
        self._logstarts += 1
        self.made.unlogged.clear()
        if self._logstarts > 1:
            self._keywords = None
            self._worker.send(LogRestarted())

    def _count_as_reporter(self, report: pytest.TestReport) -> None:
        """In the place of pytest's reporter. A later hook can add to a report, not recount it."""
        self._counted = report.failed, self.count(report), report.outcome

    @pytest.hookimpl(trylast=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        link = self._link
        if not link.is_owner():
            # A test has forked, and its child has run on into pytest.
            _native.exit_now(int(report.failed))
        self.made.unlogged.clear()
        was_failed, status, outcome = self._counted or (report.failed, None, report.outcome)
        if outcome != report.outcome:
            report = copy.copy(report)
            vars(report)["outcome"] = outcome
        # After a failed subtest, counting the parent's report is what fails the parent.
        is_quiet = self._may_be_quiet and not self.has_failure and Quiet.matches(report)
        if status is None and (self._sends_status or not is_quiet):
            status = self.count(report)
        if is_quiet and (not self._sends_status or status in (None, _PASSED.get(report.when))):
            self._send_quiet(report, is_counted=status is not None)
            return
        self.has_failure |= report.failed
        data = serialise(self._config, report)
        if self._sends_status:
            data[STATUS] = wire.plain((report.outcome, status))
        link.report(for_engine(report, was_failed), codec.encode_whole(Report(data)))
        # Subtests and failures come while the test goes on, so no next phase would send them.
        if not report.passed or type(report) is not pytest.TestReport:
            link.flush()

    def count(self, report: pytest.TestReport) -> _Status | None:
        return tuple(self._counter.count(report)) if self._counter else None

    def _send_quiet(self, report: pytest.TestReport, is_counted: bool) -> None:
        keywords = None
        if report.keywords != self._keywords:
            self._keywords, keywords = report.keywords, report.keywords
        when, seconds = report.when, float(report.duration)
        # The fields of a QuietReport, which is not worth building for this.
        fields = (when, seconds, float(report.start), float(report.stop), keywords)
        passed = PhaseReport(PHASES.get(when), ReportOutcome.PASSED, False, seconds)
        self._link.report(passed, wire.pack_texts((_QUIET, fields)))
        if self._counter and not is_counted and (when == "call" or self.counts_all):
            self._counter.count(report, is_plain_pass=when == "call")


class MadeReports:
    """Sees reports as they are made, where a plugin runs the phases and may not log them all."""

    def __init__(self) -> None:
        self.unlogged: list[pytest.TestReport] = []
        self.has_failure = False

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        self.unlogged.append(report)
        self.has_failure |= report.failed
        return report
