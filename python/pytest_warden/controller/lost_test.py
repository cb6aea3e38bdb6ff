"""Making the reports that a test is missing because its worker was lost.

The engine has decided which phase is to blame. It gets these reports, and decides whether the test
runs again. Only then are they logged.
"""

from __future__ import annotations

from types import SimpleNamespace

import pytest

from pytest_warden._native import LossKind, Phase
from pytest_warden.controller.forwarding import ReportForwarder
from pytest_warden.controller.losses import Loss
from pytest_warden.controller.nodes import Node
from pytest_warden.runtime.reports import PHASES


class LostTest:
    """The open attempt of a lost worker."""

    def __init__(self, forwarder: ReportForwarder, node: Node, loss: Loss) -> None:
        assert node.attempt
        self._forwarder, self._node, self._attempt = forwarder, node, node.attempt
        self.loss = loss
        self._failure: pytest.TestReport | None = None
        self.reports: list[pytest.TestReport] = []
        self._make_reports()

    def _make_reports(self) -> None:
        logged, unlogged = self._attempt.logged, self._attempt.unlogged
        blamed = self.loss.event.blame.phase
        if self.loss.event.phase == Phase.SESSION_TEARDOWN and self.loss.kind != LossKind.CRASH:
            # That report holds the interrupt, which is not this test's fault.
            unlogged.pop("teardown", None)
        for when, phase in PHASES.items():
            if phase == blamed:
                self._failure = self._make_failure(when)
                # Shard files and event logs keep the attribute, for the concurrency report.
                vars(self._failure)["warden_loss"] = str(self.loss.kind).removeprefix("LossKind.")
                self.reports.append(self._failure)
            elif when in logged or (phase == Phase.CALL and blamed == Phase.SETUP):
                continue
            elif when in unlogged:
                self.reports.append(unlogged[when])
            elif phase != Phase.CALL:
                sections = self.reports[-1].sections if self.reports else []
                self.reports.append(self._forwarder.make_up(self._node, when, sections=sections))

    def _make_failure(self, when: str) -> pytest.TestReport:
        attempt, loss = self._attempt, self.loss
        earlier = [*attempt.logged.values(), *self.reports]
        last = earlier[-1] if earlier else None
        began = last.stop if last else attempt.began
        seconds = max(0.0, loss.event.seconds - sum(report.duration for report in earlier))
        made = self._forwarder.make_up(
            self._node,
            when,
            outcome="failed",
            longrepr=loss.longrepr(attempt.location, loss.text()),
            keywords=dict(last.keywords) if last else {},
            user_properties=last.user_properties if last else [],
            sections=[*(last.sections if last else []), *loss.sections(when)],
            start=began,
            stop=began + seconds,
            duration=seconds,
        )
        # An interrupted worker has made its own report, with the output and plugins' additions.
        if (own := attempt.unlogged.get(when)) and when not in attempt.logged:
            own.outcome, own.longrepr = "failed", made.longrepr
            vars(own).pop("wasxfail", None)
            return own
        return made

    def wants_retry(self) -> bool:
        """Asks the plugins, through the hook that xdist calls after a crash."""
        if not self.loss.event.blame.may_retry:
            return False
        config, pending = self._node.config, list[str]()
        scheduler = SimpleNamespace(config=config, mark_test_pending=pending.append)
        config.hook.pytest_handlecrashitem(
            crashitem=self._attempt.nodeid, report=self._failure, sched=scheduler
        )
        return bool(pending)

    def log(self, is_requeued: bool) -> None:
        # pytest-rerunfailures numbers each report of an attempt.
        rerun = getattr(self._failure, "rerun", None)
        for report in self.reports:
            if rerun is not None:
                vars(report)["rerun"] = rerun
            if is_requeued and report.failed:
                vars(report)["outcome"] = "rerun"
        node = self._node
        node.config.hook.pytest_warden_lost(node=node, loss=self.loss, reports=self.reports)
        for report in self.reports:
            self._forwarder.log(node, report)
        self._forwarder.finish(node)
