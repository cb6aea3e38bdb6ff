"""Passing what workers report through the controller's hooks, as if it had happened here."""

from __future__ import annotations

import sys
import time
import warnings
from types import SimpleNamespace
from typing import Any

import pytest

from pytest_warden import quarantine
from pytest_warden.controller.losses import Loss
from pytest_warden.controller.nodes import Attempt, Node
from pytest_warden.private import reports, session

_PHASES = ("setup", "call", "teardown")


class Replay:
    def __init__(self, config: pytest.Config) -> None:
        self._config, self._hook = config, config.hook
        self._suite_properties: dict[tuple[str, str], Node] = {}
        self._categories: dict[tuple[str, str], type[Warning]] = {}
        self.quarantined: dict[int, str] = {}
        self.excused: dict[int, str] = {}

    def start(self, node: Node, attempt: Attempt) -> None:
        node.attempt = attempt
        self._hook.pytest_runtest_logstart(nodeid=attempt.nodeid, location=attempt.location)

    def finish(self, node: Node) -> None:
        assert node.attempt
        self._hook.pytest_runtest_logfinish(
            nodeid=node.attempt.nodeid, location=node.attempt.location
        )

    def rerun(self, node: Node) -> None:
        former = node.attempt
        assert former
        self.finish(node)
        self.start(
            node,
            Attempt(former.test, former.nodeid, former.location, former.number + 1, time.time()),
        )

    def build(self, node: Node, data: dict[str, Any]) -> pytest.TestReport:
        assert node.attempt
        data |= _origin(node, node.attempt)
        # A worker that collected differently may know the test by another id.
        data["nodeid"] = node.attempt.nodeid
        report: Any = reports.deserialise(self._config, data)
        report.node = node
        return report  # type: ignore[no-any-return]

    def report(self, node: Node, data: dict[str, Any], logged: bool) -> None:
        assert node.attempt
        report = self.build(node, data)
        if logged and not node.is_condemned:
            self._log(node.attempt, report)
        elif type(report) is pytest.TestReport:
            node.attempt.unlogged[report.when] = report

    def quiet(self, node: Node, timing: tuple[Any, ...], keywords: object) -> None:
        attempt = node.attempt
        assert attempt
        if keywords is not None:
            attempt.common = reports.Quiet.common_fields(
                attempt.nodeid, attempt.location, node=node, **_origin(node, attempt)
            )
            attempt.common["keywords"] = keywords
        report = reports.Quiet.build(attempt.common, timing)
        if node.is_condemned:
            attempt.unlogged[report.when] = report
        else:
            attempt.logged[report.when] = attempt.quiet = report
            self._hook.pytest_runtest_logreport(report=report)

    def _log(self, attempt: Attempt, report: pytest.TestReport) -> None:
        if type(report) is pytest.TestReport:
            attempt.logged[report.when] = report
        if self.quarantined and quarantine.is_excused(report):
            self.excused[attempt.test] = attempt.nodeid
        self._hook.pytest_runtest_logreport(report=report)

    def _made_up(
        self, node: Node, when: str, outcome: str = "passed", **more: Any
    ) -> pytest.TestReport:
        assert node.attempt
        now = time.time()
        data: dict[str, Any] = {
            "$report_type": "TestReport",
            "location": node.attempt.location,
            "keywords": {},
            "when": when,
            "outcome": outcome,
            "longrepr": None,
            "start": now,
            "stop": now,
        }
        return self.build(node, data | more)

    def fail_unrun(self, node: Node, attempt: Attempt, longrepr: object) -> None:
        """For a test that no worker could start."""
        self.start(node, attempt)
        for when in _PHASES:
            failure = {"outcome": "failed", "longrepr": longrepr} if when == "call" else {}
            self._log(attempt, self._made_up(node, when, **failure))  # type: ignore[arg-type]
        self.finish(node)

    def close_lost(self, node: Node, loss: Loss, blame: bool) -> tuple[str, bool]:
        """Gives the lost worker's test its missing reports.

        Returns its outcome or ``rerun``, and whether that is a new failure for ``--maxfail``.
        """
        attempt = node.attempt
        assert attempt
        logged, unlogged = attempt.logged, attempt.unlogged
        blamed = _blamed_phase(loss.phase, logged) if blame else None
        if loss.phase == "session teardown" and loss.kind != "crash":
            unlogged.pop(
                "teardown", None
            )  # It holds the interrupt, which is not this test's fault.
        missing: list[pytest.TestReport] = []
        for when in _PHASES:
            if when == blamed:
                missing.append(self._failure(node, loss, when, [*logged.values(), *missing]))
            elif when in logged or (when == "call" and blamed == "setup"):
                continue
            elif when in unlogged:
                missing.append(unlogged[when])
            elif when != "call":
                missing.append(self._made_up(node, when, sections=_latest(missing, "sections")))

        again = False
        if failure := next((report for report in missing if report.when == blamed), None):
            self._hook.pytest_warden_lost(
                node=node, report=failure, reported="teardown" in unlogged, loss=loss
            )
            is_final = loss.kind in ("session timeout", "killed")
            again = not is_final and self._is_rescheduled(attempt, failure)
        failed = any(report.failed for report in [*logged.values(), *missing])
        for report in missing:
            if failure and hasattr(failure, "rerun"):
                report.rerun = failure.rerun  # type: ignore[attr-defined]
            if again and report.failed:
                report.outcome = "rerun"  # type: ignore[assignment]
            elif report.failed and attempt.test in self.quarantined:
                quarantine.excuse(report)
            self._log(attempt, report)
        self.finish(node)
        skipped = any(report.skipped for report in logged.values())
        outcome = "rerun" if again else "failed" if failed else "skipped" if skipped else "passed"
        return outcome, any(report.failed for report in missing)

    def _failure(
        self, node: Node, loss: Loss, when: str, earlier: list[pytest.TestReport]
    ) -> pytest.TestReport:
        attempt = node.attempt
        assert attempt
        began = earlier[-1].stop if earlier else attempt.began
        seconds = max(0.0, loss.seconds - sum(report.duration for report in earlier))
        made = self._made_up(
            node,
            when,
            "failed",
            longrepr=loss.longrepr(attempt.location, loss.text()),
            keywords=dict(_latest(earlier, "keywords")),
            user_properties=_latest(earlier, "user_properties"),
            sections=[*_latest(earlier, "sections"), *loss.sections(when)],
            start=began,
            stop=began + seconds,
            duration=seconds,
        )
        # An interrupted worker made its own report, with the output and plugins' additions.
        if (own := attempt.unlogged.get(when)) and when not in attempt.logged:
            own.outcome, own.longrepr = "failed", made.longrepr
            vars(own).pop("wasxfail", None)
            return own
        return made

    def _is_rescheduled(self, attempt: Attempt, report: pytest.TestReport) -> bool:
        pending: list[str] = []
        scheduler = SimpleNamespace(config=self._config, mark_test_pending=pending.append)
        self._hook.pytest_handlecrashitem(crashitem=attempt.nodeid, report=report, sched=scheduler)
        return bool(pending)

    def junit(self, node: Node, kind: str, name: str, value: str) -> None:
        writer = session.junit(self._config)
        if writer is None:
            return
        if kind != "suite":
            getattr(writer.node_reporter(self._made_up(node, "call")), kind)(name, value)
        # A session fixture records its property once in each worker.
        elif self._suite_properties.setdefault((name, value), node) is node:
            writer.add_global_property(name, value)

    def warning(self, data: Any) -> None:
        category_name, text, (filename, lineno, line), has_source, when, nodeid, location = data
        category = self._categories.get(category_name) or _category(*category_name)
        self._categories[category_name] = category
        # Another class may need more than its text to be built, or to be shown.
        simple = category.__init__ is Warning.__init__ or category.__module__ == "builtins"
        shown = category(text) if simple and category.__str__ is Warning.__str__ else text
        source = object() if has_source else None
        record = warnings.WarningMessage(shown, category, filename, lineno, None, line, source)
        self._hook.pytest_warning_recorded.call_historic(
            kwargs={"warning_message": record, "when": when, "nodeid": nodeid, "location": location}
        )


def _origin(node: Node, attempt: Attempt) -> dict[str, object]:
    """What xdist adds to a report."""
    run = node.nodemanager.testrunuid
    return {"worker_id": node.gateway.id, "item_index": attempt.test, "testrun_uid": run}


def _category(module: str, name: str) -> type[Warning]:
    """The class itself if it is loaded here. The controller imports none of the tests' modules."""
    found = getattr(sys.modules.get(module), "__dict__", {}).get(name)
    if isinstance(found, type) and issubclass(found, Warning):
        return found
    return type(name, (Warning,), {"__module__": module})


def _latest(earlier: list[pytest.TestReport], attribute: str) -> Any:
    return getattr(earlier[-1], attribute) if earlier else []


def _blamed_phase(phase: str, logged: dict[str, Any]) -> str:
    """The phase that was running. If it has already reported, the next one takes the blame."""
    if phase == "setup" and "setup" in logged:
        phase = "call" if logged["setup"].passed else "teardown"
    return phase if phase in ("setup", "call") and phase not in logged else "teardown"
