"""Errors that belong to no test, such as a hang in ``pytest_sessionfinish``.

Each is logged as an error report. pytest derives its exit code, its last line and JUnit from the
reports, so all three then agree that the run has failed.
"""

from __future__ import annotations

import contextlib
import time
from collections.abc import Generator

import pytest

from pytest_warden.pytest_api import cache, hooks, reports, terminal
from pytest_warden.pytest_api import session as session_api

NODEID = "pytest-warden::outside_tests"
_LOCATION = ("pytest-warden", None, "the run")
# The statuses that say nothing against the run.
GREEN = (pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED)


class Faults:
    """Logs each fault, and corrects whatever pytest has already written by then."""

    def __init__(self, session: pytest.Session) -> None:
        self._session, self._config = session, session.config
        self._count = 0
        # Kept here, because pytest lets go of the writer before the last fault can come.
        self._junit = session_api.own_junit(self._config)
        self._is_finishing = self._is_summary_shown = self._is_last_line_shown = False
        self._config.pluginmanager.register(self)

    def report(self, text: str) -> None:
        self._count += 1
        self._log(text)
        self._config.hook.pytest_warden_fault(text=text)
        if self._is_finishing:
            self._correct_output(text)

    def _log(self, text: str) -> None:
        config, reporter = self._config, terminal.reporter(self._config)
        setup = self._make_report("setup", "passed", None)
        error = self._make_report(
            "teardown", "failed", reports.crash_longrepr(_LOCATION[0], 0, text)
        )
        session_api.count_failure(self._session)
        if reporter:
            terminal.count_error(reporter, error)
        if self._junit:
            self._junit.pytest_runtest_logreport(error)
        # --lf must not look for a test of this name, and a conftest may be what is at fault.
        left_out = [self._session, reporter, self._junit, *cache.plugins(config)]
        for hook in hooks.implementations(config, "pytest_runtest_logreport"):
            if hook.plugin not in left_out and not hooks.is_conftest(hook.plugin):
                call = hooks.caller_for_these(config, "pytest_runtest_logreport", [hook.plugin])
                # A plugin that cannot cope with a report of no test must not hide the fault.
                with contextlib.suppress(Exception):
                    call(report=setup)
                    call(report=error)
        if reporter and not terminal.is_stock(reporter):
            reporter.write_line(f"warden: {text}", red=True)

    def _make_report(self, when: str, outcome: str, longrepr: object) -> pytest.TestReport:
        now = time.time()
        place = {"nodeid": NODEID, "location": _LOCATION, "keywords": {}, "start": now, "stop": now}
        result = {"when": when, "outcome": outcome, "longrepr": longrepr}
        return reports.deserialise_plainly(place | result)

    def _correct_output(self, text: str) -> None:
        self._fail_session()
        if self._junit:
            self._junit.pytest_sessionfinish()
        reporter = terminal.reporter(self._config)
        if reporter and self._is_summary_shown:
            reporter.write_line(f"warden: {text}", red=True)
        if reporter and self._is_last_line_shown:
            reporter.summary_stats()

    def _fail_session(self) -> None:
        if self._count and self._session.exitstatus in GREEN:
            self._session.exitstatus = pytest.ExitCode.TESTS_FAILED

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_sessionfinish(self) -> Generator[None]:
        self._is_finishing = True
        try:
            return (yield)
        finally:
            self._is_summary_shown = self._is_last_line_shown = True
            self._fail_session()

    @pytest.hookimpl(tryfirst=True)
    def pytest_terminal_summary(self) -> None:
        """pytest has printed its section of errors by now."""
        self._is_summary_shown = True
