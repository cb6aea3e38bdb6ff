"""Following a run's events from pytest's collection and test loop, until the run has ended."""

from __future__ import annotations

import collections
import contextlib
import time
from collections.abc import Callable, Iterator

import pytest

from pytest_warden import _native, fastpath
from pytest_warden.config.settings import Settings
from pytest_warden.controller import footer
from pytest_warden.controller.events import EventHandler
from pytest_warden.controller.faults import Faults
from pytest_warden.controller.passed_tests import PassedTests
from pytest_warden.controller.source import EventSource
from pytest_warden.fastpath.patcher import Patcher
from pytest_warden.protocol import messages
from pytest_warden.pytest_api import session as session_api
from pytest_warden.runtime import errors


class WorkerError(Exception):
    """A hook or pytest itself has raised an error in a worker."""


class Run:
    """Does for a live run, and for a file of events, what pytest's own collection and loop do."""

    def __init__(
        self, session: pytest.Session, settings: Settings, source: EventSource, faults: Faults
    ) -> None:
        self._session, self._settings, self._source = session, settings, source
        self.events = EventHandler(session, settings, source, faults)
        self._pending: collections.deque[_native.Event] = collections.deque()
        self._passed_tests: PassedTests | None = None
        self._is_cut_short = False
        self._estimated_at = 0.0
        # Steps that the controller takes instead of sleeping.
        self._idle_work: Iterator[object] = iter(())

    def collect(self, idle_work: Iterator[object], is_shown: bool = True) -> None:
        events, collection = self.events, self.events.collection
        self._idle_work = idle_work
        self.follow(until=lambda: collection.has_arrived)
        self._idle_work = iter(())
        if collection.has_arrived and is_shown:
            collection.show()
        elif not (collection.has_arrived or events.is_interrupted) and (lost := events.last_loss()):
            collection.show_loss(*lost)
        if not collection.has_arrived or events.halt is not None:
            self._finish()

    def run_tests(self) -> None:
        events, session = self.events, self._session
        events.collection.forward_early_warnings()
        self.follow(until=lambda: events.plan is not None)
        if plan := events.plan:
            quarantined = dict(plan.quarantined)
            session.config.hook.pytest_warden_planned(session=session, quarantined=quarantined)
            events.display.begin(len(events.collection.ids), plan.workers, events.running)
            patcher = Patcher(session.config)
            patcher.install(fastpath.REPORTING)
            self._passed_tests = PassedTests(patcher, events)
            scheduling = "work-stealing" if self._settings.work_stealing else "LPT"
            workers = f"{plan.workers} worker(s)"
            events.display.say(f"warden: starting run with {workers} ({scheduling} scheduling)")
        self._finish()
        if plan is None:
            session_api.interrupt_for_collection_errors(session)
        elif events.end and events.end.summary.unrun and not session.testsfailed:
            raise errors.WardenBugError(f"{events.end.summary.unrun} test(s) have no result")

    def _finish(self) -> None:
        """Follows the run to its end, then raises what plain pytest would for a stopped one."""
        events, session = self.events, self._session
        self.follow(until=lambda: False)
        if events.plan:
            events.display.say(f"warden: distributed across {events.used_workers} worker(s)")
        self._source.close()
        halt, signal = events.halt, self._source.received_signal
        match halt:
            case messages.UsageHalt():
                raise pytest.UsageError(*halt.messages)
            case messages.InternalErrorHalt():
                raise WorkerError(f"in a worker:\n{halt.traceback}")
            case messages.ExitHalt():
                pytest.exit(halt.reason, halt.returncode)
        if signal not in (None, "SIGINT"):
            raise session.Interrupted(f"received {signal}")
        is_workers_interrupt = isinstance(halt, messages.KeyboardHalt) and not session.shouldfail
        if signal or is_workers_interrupt or (events.is_interrupted and halt is None):
            raise session.Interrupted("KeyboardInterrupt")
        if isinstance(halt, messages.StopHalt):
            session.shouldfail = session.shouldfail or halt.shouldfail
            session.shouldstop = session.shouldstop or halt.shouldstop
        session_api.raise_if_stopped(session)

    def follow(self, until: Callable[[], bool]) -> None:
        """Handles events until the condition holds, or the run has ended."""
        events, pending, session = self.events, self._pending, self._session
        has_asked_to_stop = False
        try:
            while events.end is None and not self._is_cut_short and not until():
                if not pending:
                    self._wait()
                    continue
                is_start = type(pending[0]) is _native.TestStarted
                if not (is_start and self._passed_tests and self._passed_tests.take(pending)):
                    # The event stays in the queue, so that _abort sees it if a hook raises.
                    events.handle(pending[0])
                    pending.popleft()
                if (session.shouldstop or session.shouldfail) and not has_asked_to_stop:
                    has_asked_to_stop = True
                    self._source.stop()
        except BaseException:
            self._abort()
            raise

    def _abort(self) -> None:
        """A hook has raised an error here. The workers still get to tear their fixtures down."""
        self._source.interrupt()
        with contextlib.suppress(BaseException):
            while not self._is_cut_short:
                while self._pending:
                    event = self._pending.popleft()
                    if isinstance(event, _native.WorkerLost):
                        self._source.close_lost_attempt(event.worker, [], False)
                    self._is_cut_short |= isinstance(event, _native.Ended | _native.EngineFailed)
                if not self._is_cut_short:
                    self._wait()
        self._source.close()

    def _wait(self) -> None:
        display = self.events.display
        display.after_batch()
        if display.footer and time.monotonic() > self._estimated_at + footer.REFRESH_SECONDS * 2:
            self._estimated_at = time.monotonic()
            self._source.request_estimate()
        timeout = footer.REFRESH_SECONDS if display.footer else None
        # The first worker must have its input before anything keeps the controller busy.
        if self.events.nodes and next(self._idle_work, None) is not None:
            timeout = 0
        arrived = self._source.wait(timeout)
        display.before_batch()
        self._is_cut_short |= arrived is None
        self._pending.extend(arrived or ())
