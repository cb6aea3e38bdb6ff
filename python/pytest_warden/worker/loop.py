"""Running the tests that the engine hands out, each under its deadline."""

from __future__ import annotations

import sys
from collections.abc import Generator
from time import perf_counter, time
from types import FrameType
from typing import TYPE_CHECKING, Any

import pytest

from pytest_warden import wire
from pytest_warden.private import capture, hooks
from pytest_warden.private import session as private
from pytest_warden.worker.reports import Reports
from pytest_warden.worker.suite import Suite, definition_name

if sys.version_info < (3, 11):
    from exceptiongroup import BaseExceptionGroup

if TYPE_CHECKING:
    from pytest_warden.worker.session import Worker

_TEARDOWN_ERRORS = "errors during test teardown"


class _Abandon(KeyboardInterrupt):
    """Gets out of a plugin that would rerun a test in a condemned worker."""


class Loop:
    def __init__(self, worker: Worker, session: pytest.Session, suite: Suite) -> None:
        self._worker, self._session, self._suite = worker, session, suite
        self._link, self._config = worker.link, worker.config
        self._reports, self._output = Reports(worker), worker.output
        self._forget_hook_proxies = private.remember_hook_proxies(session)
        self._tear_down = private.swap_teardown(session, self._tear_down_and_claim)
        self._item: pytest.Item | None = None
        self._last: pytest.Item | None = None
        self._claimed: Any = "later"
        self._limit: float | None = None
        self._func_only = False
        self._set_ups = 0
        self._fixture_seconds = 0.0
        self.attempts_before = 0
        self._config.pluginmanager.register(self._reports, "warden-reports")
        self._config.pluginmanager.register(self, "warden-loop")
        if not suite.definitions:
            hooks.remove(self._config, self, ["pytest_fixture_setup"])

    def condemned(self, frame: FrameType | None) -> None:
        if self._item:
            self._config.hook.pytest_warden_hung(item=self._item, frame=frame)
            self._config.hook.pytest_warden_condemned(item=self._item)

    def send_unlogged(self) -> None:
        self._reports.send_unlogged()

    def run(self) -> None:
        session, link = self._session, self._link
        between = bool(hooks.implementations(self._config, "pytest_warden_between_tests"))
        link.enter("between")
        if self._worker.input["record"]:
            link.record()
        try:
            self._config.hook.pytest_warden_between_tests()
            while (ticket := self._claim(wait=True)) != "finish":
                self._claimed = "later"
                if not self._run_test(*ticket):
                    break
                if session.shouldfail or session.shouldstop:
                    self._worker.stop_run("stop", session.shouldfail, session.shouldstop)
                    break
                if not self._output.is_intact(self._reports.outcome == "failed"):
                    self._worker.is_broken = True
                    break
                if between:
                    link.set_clock(self._worker.exit_limit)
                    self._config.hook.pytest_warden_between_tests()
        except _Abandon:
            pass
        finally:
            self._item = None
            self._tear_down_the_rest()

    def _claim(self, wait: bool) -> Any:
        if self._claimed == "later":
            self._claimed = self._link.claim(wait)
        return self._claimed

    def _run_test(self, position: int | None, attempts: int, quarantined: bool) -> bool:
        link, items = self._link, self._session.items
        if position is None:
            started = link.start(None, wire.pack(None))
            if started:
                link.count_failure()
                link.finished("failed", 0.0)
            return started

        item, marks, given = items[position], self._suite.marks[position], self._worker.input
        self._limit = (given["timeout"] if marks.timeout is None else marks.timeout) or None
        self._func_only = given["func_only"] if marks.func_only is None else marks.func_only
        limit = None if self._func_only else self._limit
        if not link.start(limit, wire.pack_texts((item.location, attempts, time()))):
            return False
        self._item = self._last = item
        self._set_ups, self._fixture_seconds, self.attempts_before = 0, 0.0, attempts
        self._reports.begin_test(quarantined)
        # Only a guess, except for one worker: the real one is claimed during teardown.
        is_alone = given["workers"] == 1 and not self._worker.node
        is_last = position + 1 == len(items) and (is_alone or position == 0)
        guess = None if is_last else items[(position + 1) % len(items)]
        clock = self._worker.clock
        began = perf_counter() - clock.held_seconds
        self._config.hook.pytest_runtest_protocol(item=item, nextitem=guess)
        self._item = None
        seconds = perf_counter() - clock.held_seconds - began - self._fixture_seconds
        link.finished(self._reports.outcome, max(seconds, 0.0))
        return True

    def _enter(self, phase: str) -> None:
        if self._reports.unlogged:
            self._reports.send_unlogged()
        if self._output.logged:
            self._output.forget_log()
        self._link.enter(phase)

    def pytest_plugin_registered(self) -> None:
        self._forget_hook_proxies()

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self) -> None:
        self._set_ups += 1
        if self._set_ups > 1:
            if self._link.condemned():
                raise _Abandon
            self._link.again()
            self._link.set_clock(None if self._func_only else self._limit)
            self._enter("setup")
        elif self._output.logged:
            self._output.forget_log()

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_call(self) -> None:
        self._enter("call")
        if self._func_only:
            self._link.set_clock(self._limit)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_teardown(self) -> None:
        if self._func_only:
            self._link.set_clock(None)
        self._enter("teardown")

    def allow_pause(self, seconds: float) -> None:
        """Keeps a plugin's wait between two attempts from counting against either."""
        if self._limit and not self._func_only:
            self._link.set_clock(self._limit + seconds)

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(self, fixturedef: pytest.FixtureDef[Any]) -> Generator[None, Any, Any]:
        __tracebackhide__ = True
        if fixturedef.scope == "function":
            return (yield)
        began, before = perf_counter(), self._fixture_seconds
        try:
            return (yield)
        finally:
            own = perf_counter() - began - (self._fixture_seconds - before)
            self._fixture_seconds += own
            self._link.fixture_cost(definition_name(fixturedef), own)

    def _tear_down_and_claim(self, guess: pytest.Item | None) -> None:
        """pytest wants the next test up front, which would hold it hostage behind a slow one."""
        __tracebackhide__ = True
        item, session = self._item, self._session
        if item is None:
            return self._tear_down(guess)
        errors = self._errors_of(item.parent)
        target: Any = None
        if guess is not None and private.is_set_up(session):
            ticket = self._claim(wait=False)
            if ticket != "finish":
                unknown = ticket == "later" or ticket[0] is None
                target = session if unknown else session.items[ticket[0]]
        if target is None:
            errors += self._errors_of(session)
            # A hang from here on is not this test's, unless the test has an error to report.
            if not errors and private.is_set_up(session):
                self._enter_session_teardown()
        if target is None or target.parent is not item.parent:
            errors += self._errors_of(target)
        if len(errors) > 1:
            __tracebackhide__ = False  # Or the group would have no frame left to show.
            raise BaseExceptionGroup(_TEARDOWN_ERRORS, errors[::-1])
        if errors:
            raise errors[0]
        return None

    def _errors_of(self, target: object) -> list[BaseException]:
        __tracebackhide__ = True
        try:
            self._tear_down(target)
        except BaseExceptionGroup as group:
            return list(group.exceptions[::-1]) if group.message == _TEARDOWN_ERRORS else [group]
        except (Exception, private.OutcomeException) as error:
            return [error]
        return []

    def _enter_session_teardown(self) -> None:
        limits = (self._worker.exit_limit, self._limit and max(self._limit, self._worker.grace))
        self._link.set_clock(max(filter(None, limits), default=None))
        self._enter("session teardown")

    def _tear_down_the_rest(self) -> None:
        """For a worker that kept its fixtures for a next test that never came."""
        item = self._last
        if item is None or not private.is_set_up(self._session):
            return
        self._enter_session_teardown()

        def tear_down() -> None:
            __tracebackhide__ = True
            with capture.capturing(item, "teardown"):
                self._tear_down(None)

        call = pytest.CallInfo.from_call(tear_down, "teardown", reraise=KeyboardInterrupt)
        if call.excinfo:
            item.ihook.pytest_runtest_logreport(
                report=pytest.TestReport.from_item_and_call(item, call)
            )
