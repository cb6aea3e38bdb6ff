"""The controller's part in pytest's session: it stands in for collection and for the test loop."""

from __future__ import annotations

import collections
import contextlib
import dataclasses
import gc
import time
from collections.abc import Callable, Generator, Iterator
from typing import Any

import pytest

from pytest_warden import _native
from pytest_warden.compat import xdist
from pytest_warden.controller import footer, precompile, program
from pytest_warden.controller.events import Events
from pytest_warden.controller.launch import Launch
from pytest_warden.controller.signals import Signals
from pytest_warden.private import session as private
from pytest_warden.settings import Settings, read_deadlines
from pytest_warden.values import Sources

# pytest keeps every report, so a collector that runs often walks them again and again in vain.
_GC_THRESHOLD = 200_000


class WorkerError(Exception):
    """A hook or pytest itself raised in a worker."""


class Controller:
    _session: pytest.Session
    _events: Events

    def __init__(self, config: pytest.Config, launch: Launch, settings: Settings) -> None:
        self._config, self._launch, self._settings = config, launch, settings
        self._pending: collections.deque[tuple[Any, ...]] = collections.deque()
        self._handlers: dict[str, Callable[..., None]] = {}
        self._signals = Signals(launch, lambda: self._events.display)
        self._undo = contextlib.ExitStack()
        self._current: tuple[Any, ...] = ("",)
        self._estimated = 0.0
        self._cpu_at_start = time.process_time()
        self._spare_work: Iterator[object] = iter(())
        config.add_cleanup(self._undo.close)

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionstart(self, session: pytest.Session) -> None:
        """The only worker's plugins have lines for the header."""
        if single := self._launch.single:
            self.begin(session)
            self._pump(until=lambda: single.header is not None or bool(self._events.collected))

    def pytest_collection(self, session: pytest.Session) -> bool:
        if not self._launch.single:
            self.begin(session)
        self.collect(already_reported=False)
        return True

    def begin(self, session: pytest.Session) -> None:
        self._session = session
        deadlines = read_deadlines(Sources(self._config, self._config.option))
        self._settings = dataclasses.replace(self._settings, **deadlines)
        self._pending.extend(self._launch.early_events)
        # First, because a plugin may set variables for the workers in this hook.
        xdist.announce_workers(self._config)
        self._events = events = Events(session, self._launch, self._settings)
        self._launch.set_deadlines(self._settings)
        supervision = self._launch.supervision
        supervision.report_fault = supervision.report_exit_fault = events.summary.error
        self._handlers = {n[3:]: getattr(events, n) for n in dir(events) if n.startswith("on_")}
        carrying = self._undo.enter_context(contextlib.ExitStack())
        self._undo.callback(self._launch.close)
        self._undo.callback(self._signals.uninstall)
        self._undo.callback(events.display.end)
        self._undo.callback(gc.set_threshold, *gc.get_threshold())
        gc.set_threshold(_GC_THRESHOLD)
        if cluster := self._settings.cluster:
            from pytest_warden.cluster import carrier, parcel

            packed = parcel.pack(self._config, self._launch, self._settings)
            connected = carrier.Carrier(cluster, self._launch.mailbox, packed)
            carrying.callback(connected.close)
            self._config.hook.pytest_warden_on_cluster()
        self._signals.install()
        if self._settings.order:
            from pytest_warden.ui.feed import Feed

            self._config.pluginmanager.register(Feed(self._launch, self._settings, events))
        self._launch.engine.begin(self._settings)
        if cluster:
            connected.start()

    def collect(self, already_reported: bool) -> None:
        events = self._events
        self._spare_work = precompile.steps(self._config)
        self._pump(until=lambda: events.collected is not None)
        self._spare_work = iter(())
        if events.collected and "ids" in events.collected and not already_reported:
            events.collection.show(events.collected)
        elif (
            events.collected is None and not self._signals.received and (lost := events.last_loss())
        ):
            events.collection.show_loss(*lost)
        if events.collected is None or events.halt:
            self._finish()

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        events, display = self._events, self._events.display
        events.collection.replay_warnings()
        self._pump(until=lambda: bool(events.planned_workers))
        if events.planned_workers:
            self._config.hook.pytest_warden_planned(session=session)
            display.begin(len(events.collection.ids), events.planned_workers, events.running)
            self._announce()
        self._cpu_at_start = time.process_time()
        self._finish()
        if not events.planned_workers:
            private.interrupt_for_collection_errors(session)
        elif events.unrun:
            raise RuntimeError(f"pytest-warden left {events.unrun} test(s) without a result")
        return True

    def _announce(self) -> None:
        events = self._events
        scheduling = "work-stealing" if self._settings.work_stealing else "LPT"
        workers = f"{events.planned_workers} worker(s)"
        events.display.say(f"warden: starting run with {workers} ({scheduling} scheduling)")

    def _finish(self) -> None:
        """Sees the run to its end, then raises what plain pytest would have for a stopped one."""
        events, session = self._events, self._session
        self._pump(until=lambda: False)
        if events.planned_workers:
            events.display.say(f"warden: distributed across {events.used_workers} worker(s)")
        self._undo.close()

        kind, *details = events.halt or (None,)
        if kind == "usage":
            raise pytest.UsageError(*details)
        if kind == "internal":
            raise WorkerError(f"in a worker:\n{details[0]}")
        if kind == "exit":
            pytest.exit(*details)
        if self._signals.received not in (None, "SIGINT"):
            raise session.Interrupted(f"received {self._signals.received}")
        if self._signals.received or (kind == "keyboard" and not session.shouldfail):
            raise session.Interrupted("KeyboardInterrupt")
        if kind == "stop":
            session.shouldfail = session.shouldfail or details[0]
            session.shouldstop = session.shouldstop or details[1]
        private.raise_if_stopped(session)

    def _pump(self, until: Callable[[], bool]) -> None:
        events, pending, handlers = self._events, self._pending, self._handlers
        session, engine = self._session, self._launch.engine
        try:
            while events.unrun is None and not until():
                if not pending:
                    self._wait()
                    continue
                name, *fields = self._current = pending.popleft()
                handlers[name](*fields)
                if name == "note" and (session.shouldstop or session.shouldfail):
                    engine.stop()
        except BaseException:
            self._abort()
            raise

    def _abort(self) -> None:
        """A hook raised here. The workers still get to tear their fixtures down."""
        self._pending.appendleft(self._current)
        self._launch.engine.interrupt()
        with contextlib.suppress(BaseException):
            while not any(event[0] in ("ended", "failed") for event in self._pending):
                for event in self._pending:
                    if event[0] == "lost":
                        self._launch.engine.settle(event[1], None, False)
                self._pending.clear()
                self._wait()
        self._undo.close()

    def _wait(self) -> None:
        display, launch = self._events.display, self._launch
        display.after_batch()
        if display.footer and time.monotonic() > self._estimated + footer.REFRESH_SECONDS * 2:
            self._estimated = time.monotonic()
            launch.engine.estimate()
        patience = footer.REFRESH_SECONDS if display.footer else None
        # The first worker must have its input before anything keeps the controller busy.
        launch.bell.settimeout(
            0 if self._events.nodes and next(self._spare_work, None) else patience
        )
        with contextlib.suppress(TimeoutError, BlockingIOError):
            launch.bell.recv(4096)
        display.before_batch()
        self._pending.extend(launch.engine.events())

    def recording(self) -> tuple[_native.Recording, float]:
        """Once the run is over. With it comes the CPU time that the controller used meanwhile."""
        self._launch.close()
        return self._launch.recording, time.process_time() - self._cpu_at_start

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_sessionfinish(self) -> Generator[None]:
        self._undo.close()
        if program.is_pytest_itself(self._config):
            # pytest and Python would each walk every report in search of garbage on the way out.
            gc.freeze()
        return (yield)
