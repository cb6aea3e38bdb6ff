"""Running the tests that the engine hands out, each under its deadline."""

from __future__ import annotations

from types import FrameType
from typing import Literal

import pytest

from pytest_warden import _native
from pytest_warden._native import Assignment, Phase, PhaseReport, ReportOutcome
from pytest_warden.fastpath.patcher import Patcher
from pytest_warden.protocol import codec
from pytest_warden.protocol.messages import NotCollected, StartedTest, StopHalt
from pytest_warden.pytest_api import hooks
from pytest_warden.pytest_api import session as session_api
from pytest_warden.worker.deadline import Deadline
from pytest_warden.worker.evidence import Output
from pytest_warden.worker.reports import Reports
from pytest_warden.worker.state import WorkerState
from pytest_warden.worker.teardown import Teardown
from pytest_warden.worker.wide_fixtures import WideFixtures

_CHANGED_TESTS = (
    "session.items was changed while the tests ran, and --warden runs only what was collected: "
    "pass --no-warden, or change the list in pytest_collection_modifyitems"
)


# The engine's answer to a claim: a test, "later" if one may yet come, or "finish".
_Claim = Assignment | Literal["later", "finish"]


class _AbandonRerun(KeyboardInterrupt):
    """Raised to stop a plugin from rerunning a test in a worker that is being terminated."""


class Loop:
    """Takes the place of pytest's own loop over the collected tests."""

    def __init__(self, worker: WorkerState, session: pytest.Session, output: Output) -> None:
        self._worker, self._session = worker, session
        self._link, self._config = worker.link, worker.config
        self._output = output
        self.reports = Reports(worker)
        self._config.pluginmanager.register(self.reports, "warden-reports")
        self._pytest_teardown = session_api.swap_teardown(session, self._tear_down)
        self._teardown = Teardown(session, self._pytest_teardown)
        self.deadline = Deadline(worker)
        self._fixtures = WideFixtures(worker, session, self.deadline)
        self._item: pytest.Item | None = None
        self._items = list(session.items)
        self._position = -1
        self._claimed: _Claim = "later"
        # Whether any plugin takes the ``nextitem`` argument. None until that has been checked.
        self._is_next_visible: bool | None = None
        # Whether the running test was given its real ``nextitem``, and not a placeholder.
        self._is_next_real = False
        # How often the running test has been set up. More than once means a rerun.
        self._set_ups = 0
        self._config.pluginmanager.register(self._fixtures, "warden-fixtures")
        self._config.pluginmanager.register(self, "warden-loop")

    def on_terminating(self, frame: FrameType | None) -> None:
        if self._item:
            self._config.hook.pytest_warden_hung(item=self._item, frame=frame)
            self._config.hook.pytest_warden_terminating(item=self._item)

    def run(self, patcher: Patcher) -> None:
        session, link = self._session, self._link
        between = bool(hooks.implementations(self._config, "pytest_warden_between_tests"))
        link.enter(Phase.BETWEEN_TESTS)
        self._output.note_descriptors()
        if self._worker.input.measures_usage:
            link.measure_usage()
        try:
            self._config.hook.pytest_warden_between_tests()
            while isinstance(assignment := self._claim("now"), Assignment):
                self._claimed = "later"
                patcher.check()
                # A terminating worker leaves before the checks below, so its state cannot stop the
                # run.
                if not self._run_test(assignment) or link.is_terminating():
                    break
                if len(session.items) != len(self._items):
                    raise pytest.UsageError(_CHANGED_TESTS)
                if session.shouldfail or session.shouldstop:
                    self._worker.stop_run(StopHalt(session.shouldfail, session.shouldstop))
                    break
                if not self._output.is_intact(self.reports.has_failure):
                    self._worker.is_broken = True
                    break
                if between:
                    link.set_clock(self._worker.exit_limit)
                    self._config.hook.pytest_warden_between_tests()
        except _AbandonRerun:
            pass
        finally:
            self._item = None
            if self._position >= 0 and session_api.is_set_up(session):
                self._enter_session_teardown()
                self._teardown.between_tests(self._items[self._position], None)

    def _claim(self, need: Literal["ahead", "soon", "now"]) -> _Claim:
        """Asks the engine for the next test, unless one is already claimed."""
        if self._claimed == "later":
            self._claimed = self._link.claim(need)
        return self._claimed

    def _fail_uncollected(self) -> bool:
        """Fails an assigned test that this worker did not collect. Returns like ``_run_test``."""
        payload = codec.encode(NotCollected())
        if not self._link.start(None, payload):
            return False
        self._link.report(PhaseReport(Phase.CALL, ReportOutcome.FAILED, True, 0.0), payload)
        self._link.finish(0.0)
        return True

    def _run_test(self, assignment: Assignment) -> bool:
        """Runs one test. Returns ``False`` if the run or worker was stopped before it started."""
        link, items, deadline = self._link, self._items, self.deadline
        position = assignment.position
        if position is None:
            return self._fail_uncollected()
        item = items[position]
        follows = position == self._position + 1
        # A plugin that runs a test in a fork leaves its fixtures up here.
        if not follows and session_api.is_set_up_for_another(item):
            link.set_clock(deadline.limit)
            self._teardown.between_tests(items[self._position], item)
        limit = deadline.begin(item)
        started = StartedTest(item.location, _native.wall_time())
        if not link.start(limit, codec.encode_whole(started)):
            deadline.end()
            return False
        self._item, self._position = item, position
        self._set_ups = 0
        self._worker.assignment = assignment
        self._fixtures.is_repeat = not follows
        self._fixtures.seconds = 0.0
        self.reports.begin_test()
        began = deadline.now()
        self._config.hook.pytest_runtest_protocol(item=item, nextitem=self._next_item())
        deadline.end()
        self._item = None
        seconds = deadline.now() - began - self._fixtures.seconds
        link.finish(max(seconds, 0.0))
        return True

    def _next_item(self) -> pytest.Item | None:
        """The ``nextitem`` argument: the test that runs next here, if a plugin could see it.

        Otherwise the current test is a placeholder. The real one is claimed only during teardown,
        so that it does not wait behind a slow test while other workers are free.
        """
        if self._is_next_visible is None:
            self._is_next_visible = hooks.is_argument_taken(self._config, "nextitem")
        is_alone = self._worker.input.workers == 1 and not self._worker.node
        self._is_next_real = is_alone or self._is_next_visible
        if is_alone:
            return self._successor()
        return self._item_of(self._claim("ahead")) if self._is_next_visible else self._item

    def _successor(self) -> pytest.Item | None:
        """The test that plain pytest would run next."""
        items = self._items
        position = self._position + 1
        return items[position] if position < len(items) else None

    def _item_of(self, claim: _Claim) -> pytest.Item | None:
        position = claim.position if isinstance(claim, Assignment) else None
        return None if position is None else self._items[position]

    def _enter(self, phase: Phase) -> None:
        if self.reports.made.unlogged:
            self.reports.send_unlogged()
        if self._output.logged:
            self._output.forget_log()
        self._link.enter(phase)

    def pytest_plugin_registered(self) -> None:
        self._is_next_visible = None

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        self._set_ups += 1
        if self._set_ups > 1:
            if self._link.is_terminating():
                raise _AbandonRerun
            self._link.restart(after_failure=self.reports.made.has_failure)
            self._link.set_clock(self.deadline.begin(item))
            self._enter(Phase.SETUP)
            return
        self.deadline.follow_marker()
        if self._output.logged:
            self._output.forget_log()

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_call(self) -> None:
        self._enter(Phase.CALL)
        self.deadline.before_call()

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_teardown(self) -> None:
        self.deadline.before_teardown()
        self._enter(Phase.TEARDOWN)

    def _tear_down(self, given: pytest.Item | None) -> None:
        """Replaces pytest's teardown of fixtures. ``given`` is the ``nextitem`` argument."""
        __tracebackhide__ = True
        if self._item is None or not self._link.is_owner():
            return self._pytest_teardown(given)
        return self._teardown.after(
            self._item,
            self._successor(),
            lambda: self._node_to_keep(given),
            self._enter_session_teardown,
        )

    def _node_to_keep(self, given: pytest.Item | None) -> pytest.Item | pytest.Session | None:
        """The node whose fixtures stay up after the test."""
        if given is None or self._link.is_terminating() or not session_api.is_set_up(self._session):
            return None
        if self._is_next_real:
            return given
        claim = self._claim("soon")
        return None if claim == "finish" else self._item_of(claim) or self._session

    def _enter_session_teardown(self) -> None:
        limit = self.deadline.limit
        limits = (self._worker.exit_limit, limit and max(limit, self._worker.input.grace))
        self._link.set_clock(max(filter(None, limits), default=None))
        self._enter(Phase.SESSION_TEARDOWN)
