"""Passing each of a run's events on to pytest's hooks and to the terminal."""

from __future__ import annotations

import time
from typing import TYPE_CHECKING

import pytest

from pytest_warden import _native
from pytest_warden._native import LossKind, StopReason
from pytest_warden.config.settings import Settings
from pytest_warden.controller.collection import Collection
from pytest_warden.controller.display import Display
from pytest_warden.controller.faults import Faults
from pytest_warden.controller.forwarding import ReportForwarder
from pytest_warden.controller.losses import Loss
from pytest_warden.controller.lost_test import LostTest
from pytest_warden.controller.nodes import Attempt, Node
from pytest_warden.controller.notices import Notices
from pytest_warden.controller.source import EventSource
from pytest_warden.controller.stacks import StackStyle
from pytest_warden.controller.summary import Summary
from pytest_warden.protocol import codec, messages
from pytest_warden.runtime import errors, reports

if TYPE_CHECKING:
    from typing_extensions import assert_never
else:

    def assert_never(event):
        raise errors.WardenBugError(f"the controller cannot handle {event!r}")


class EventHandler:
    """Keeps what the controller knows of the run up to date, and reports it."""

    def __init__(
        self, session: pytest.Session, settings: Settings, source: EventSource, faults: Faults
    ) -> None:
        config = session.config
        self._session, self._hook = session, config.hook
        self._settings, self._source = settings, source
        self._forwarder = ReportForwarder(config)
        self._stack_style = StackStyle(config)
        self.collection = Collection(session, self._forwarder)
        self._faults = faults
        self.summary = Summary(config, settings.leaks)
        self.display = Display(config, settings.output, self._on_output_closed)
        self._notices = Notices(config, self.display, self.summary, self._stack_style)

        self.nodes: dict[int, Node] = {}
        self._running: set[Node] = set()
        self._losses: dict[int, Loss] = {}
        self._lost_tests: dict[int, LostTest] = {}
        self.plan: _native.Planned | None = None
        self.halt: messages.Halt | None = None
        self.is_interrupted = False
        self.end: _native.Ended | None = None

    def running(self) -> list[Node]:
        return sorted(self._running, key=lambda node: node.number)

    @property
    def used_workers(self) -> int:
        """A worker that was started on a guess, and then had no test, does not count."""
        used = sum(bool(node.attempt or n in self._losses) for n, node in self.nodes.items())
        return max(used, self.plan.workers if self.plan else 0)

    def last_loss(self) -> tuple[Node, Loss] | None:
        return next(((self.nodes[n], loss) for n, loss in reversed(self._losses.items())), None)

    def handle(self, event: _native.Event) -> None:
        # The events of each test come first, because a match tries its cases in order.
        match event:
            case _native.Reported():
                self._on_reported(event)
            case _native.TestStarted():
                self._on_test_started(event)
            case _native.TestFinished():
                self._on_attempt_ended(event.worker, is_requeued=False)
            case _native.WorkerMessage():
                self._on_message(self.nodes[event.worker], codec.decode(event.payload))
            case _native.Output():
                self.display.output(event.is_stderr, event.text)
            case _native.TestRequeued():
                self._on_attempt_ended(event.worker, is_requeued=True)
            case _native.TestInterrupted():
                self._running.discard(self.nodes[event.worker])
                self._notices.interrupted(self.nodes[event.worker])
            case _native.TestsAbandoned():
                self._on_tests_abandoned(event)
            case _native.TestRestarted() | _native.ControllerExited():
                pass
            case _native.Collecting():
                self.collection.show_progress(event.items)
            case _native.Collected():
                self.collection.receive(codec.decode(event.payload))
            case _native.Planned():
                self.plan = event
            case _native.WorkerStarted():
                self._on_worker_started(event)
            case _native.WorkerReady():
                self._on_worker_ready(self.nodes[event.worker])
            case _native.WorkerTerminating():
                self.nodes[event.worker].is_terminating = True
            case _native.TerminationCancelled():
                self.nodes[event.worker].is_terminating = False
            case _native.WorkerLost():
                self._on_worker_lost(event)
            case _native.WorkerReplaced():
                if not self._session.shouldfail:
                    self._notices.replaced(event)
            case _native.WorkerExited():
                self._on_worker_down(event.worker, None)
            case _native.WorkerWithdrawn():
                self._on_worker_down(event.worker, "its node has left the run")
            case _native.WorkerInspected():
                self._hook.pytest_warden_inspected(node=self.nodes[event.worker], event=event)
            case _native.TerminalLent():
                self.display.hold_back()
                self._source.lend_terminal(event.worker)
            case _native.TerminalReturned():
                self.display.catch_up()
            case _native.SlowTest():
                self._notices.slow(self.nodes[event.worker], event.seconds)
            case _native.StacksDumped():
                self._notices.stacks([(self.nodes[n], stacks) for n, stacks in event.stacks])
            case _native.ForkDeclined():
                self._notices.fork_declined(event)
            case _native.NodeChanged():
                self._notices.node_changed(event)
            case _native.Estimate():
                if self.display.footer:
                    self.display.footer.seconds_left = event.seconds_left
            case _native.EngineWarning():
                self.summary.warnings.append(event.text)
            case _native.Fault():
                self._faults.report(event.text)
            case _native.Stopping():
                self._on_stopping(event)
            case _native.Ended():
                self._on_ended(event)
            case _native.EngineFailed():
                self._on_engine_failed(event)
            case _:
                assert_never(event)

    # Tests.

    def _on_test_started(self, event: _native.TestStarted) -> None:
        node, test = self.nodes[event.worker], event.test
        started = codec.decode(event.payload)
        if isinstance(started, messages.StartedTest):
            nodeid = self.collection.ids[test]
            attempt = Attempt(test, nodeid, started.location, event.attempt, started.began)
        else:
            attempt = self._attempt_without_worker(test)
        self._running.add(node)
        self._forwarder.start(node, attempt)
        self.display.started(node)

    def _attempt_without_worker(self, test: int) -> Attempt:
        nodeid = self.collection.ids[test]
        path, _, name = nodeid.partition("::")
        return Attempt(test, nodeid, (path, None, name.replace("::", ".")), 1, time.time())

    def _on_reported(self, event: _native.Reported) -> None:
        node, message = self.nodes[event.worker], codec.decode(event.payload)
        if isinstance(message, messages.QuietReport):
            report = self._forwarder.build_quiet(node, message)
        elif isinstance(message, messages.Report):
            report = self._forwarder.build(node, message.data)
        else:
            text = f"worker {node.number} did not collect this test, and no worker that did is left"
            self._forwarder.log_unrun(node, text)
            return
        if event.is_provisional:
            self._forwarder.keep(node, report)
        else:
            self._forwarder.log(node, report)

    def _on_attempt_ended(self, worker: int, is_requeued: bool) -> None:
        node = self.nodes[worker]
        self._running.discard(node)
        if lost := self._lost_tests.pop(worker, None):
            lost.log(is_requeued)
            self._finish_loss(lost.loss)
        else:
            self._forwarder.finish(node)

    def _on_tests_abandoned(self, event: _native.TestsAbandoned) -> None:
        node, loss = self.nodes[event.worker], self._losses.get(event.worker)
        text = "Not run: its worker, and then a replacement, ended before starting any test"
        if loss:
            text = "\n".join([f"{text}: {loss.text_with_output()}", node.start_error]).strip()
        for attempt in map(self._attempt_without_worker, event.tests):
            self._forwarder.start(node, attempt)
            self._forwarder.log_unrun(node, loss.longrepr(attempt.location, text) if loss else text)
            self._forwarder.finish(node)

    # Workers.

    def _on_worker_started(self, event: _native.WorkerStarted) -> None:
        name, workers = f"gw{event.name}", self._settings.workers
        node = Node(self._session.config, event.worker, name, workers, self._source.run_id)
        self.nodes[event.worker] = node
        self._source.configure_worker(node)

    def _on_worker_ready(self, node: Node) -> None:
        if not node.is_ready:
            node.is_ready = True
            self._hook.pytest_testnodeready(node=node)
            self._hook.pytest_xdist_node_collection_finished(node=node, ids=self.collection.ids)

    def _on_message(self, node: Node, message: codec.Message) -> None:
        match message:
            case messages.RecordedWarning():
                self.collection.forward_warning(message)
            case messages.Importing():
                node.importing = message.nodeid
            case messages.UnloggedReport():
                self._forwarder.keep(node, self._forwarder.build(node, message.data))
            case messages.LogRestarted():
                if not node.is_terminating:
                    self._forwarder.restart(node)
                    self.display.started(node)
            case messages.JunitEntry():
                self._forwarder.add_to_junit(node, message)
            case messages.Keep():
                self._source.keep_for_workers(message.payload)
            case messages.StartFailed():
                node.start_error = message.traceback
            case messages.WorkerOutput():
                node.workeroutput = message.values
            case messages.ExitStatus():
                self.summary.worker_status = message
            case _ if isinstance(message, messages.Halt):
                self._set_halt(message)
                # The worker has stopped its own machine, but not the other nodes of a cluster.
                self._source.stop()
            case _:
                self._hook.pytest_warden_message(node=node, message=message)

    def _on_worker_lost(self, event: _native.WorkerLost) -> None:
        node, loss = self.nodes[event.worker], Loss(event, self._stack_style)
        self._losses[event.worker] = loss
        node.is_terminating = True
        if event.given_up_set_up:
            self._source.give_up_set_up(event.given_up_set_up, event.cause.limit, loss.text())
        if event.blame.test is None:
            self._finish_loss(loss)
            return
        lost = self._lost_tests[event.worker] = LostTest(self._forwarder, node, loss)
        wants_retry = lost.wants_retry()
        missing = [reports.for_engine(report, report.failed) for report in lost.reports]
        self._source.close_lost_attempt(event.worker, missing, wants_retry)

    def _finish_loss(self, loss: Loss) -> None:
        """Called once the worker's test, if it had one, has been reported."""
        blame = loss.event.blame
        if blame.is_fault:
            self._faults.report(loss.text_with_output())
        elif loss.kind == LossKind.INTERRUPTED:
            self.display.say(f"warden: {loss.headline}", always=True, yellow=True)
        elif blame.phase is None and self.collection.has_arrived:
            self.display.say(f"warden: {loss.headline}", yellow=True)
        self._on_worker_down(loss.event.worker, loss.headline)

    def _on_worker_down(self, worker: int, error: str | None) -> None:
        self._running.discard(self.nodes[worker])
        self._hook.pytest_testnodedown(node=self.nodes[worker], error=error)

    # The end of the run.

    def _set_halt(self, halt: messages.Halt) -> None:
        """The first reason stands."""
        if self.halt is None:
            self.halt = halt

    def _on_output_closed(self) -> None:
        self._set_halt(messages.StopHalt(shouldfail=False, shouldstop="the output was closed"))
        self._source.interrupt()

    def _on_stopping(self, event: _native.Stopping) -> None:
        # The first two replace an earlier reason, because they interrupt the workers, which then
        # report a KeyboardInterrupt.
        match event.reason:
            case StopReason.SESSION_TIMEOUT:
                self.halt = messages.StopHalt(shouldfail=event.text, shouldstop=False)
            case StopReason.ABORTED:
                self.halt = messages.StopHalt(shouldfail=False, shouldstop=event.text)
            case StopReason.TOO_MANY_CRASHES:
                self._set_halt(messages.StopHalt(shouldfail=event.text, shouldstop=False))
            case StopReason.INTERRUPTED:
                self.is_interrupted = True

    def _on_engine_failed(self, event: _native.EngineFailed) -> None:
        # The results so far must not look like those of a whole run.
        if self.plan:
            self._faults.report(f"the run could not go on: {event.text}")
        raise errors.from_engine(event.text, event.hint)

    def _on_ended(self, event: _native.Ended) -> None:
        self.end = event
        for leak in event.leaks:
            name = (
                "started before any test" if leak.test is None else self.collection.ids[leak.test]
            )
            self.summary.leaks.setdefault(name, []).append(leak.process)
