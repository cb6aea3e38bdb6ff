"""Passing what workers report through the controller's hooks, as if it had happened here."""

from __future__ import annotations

import sys
import time
import warnings
from typing import Any

import pytest

from pytest_warden.controller.nodes import Attempt, Node
from pytest_warden.protocol.messages import JunitEntry, QuietReport, RecordedWarning, ReportData
from pytest_warden.pytest_api import reports
from pytest_warden.pytest_api import session as session_api
from pytest_warden.runtime.reports import PHASES


class ReportForwarder:
    """Calls the controller's report hooks, in the order in which plain pytest calls them."""

    def __init__(self, config: pytest.Config) -> None:
        self._config, self._hook = config, config.hook
        self._suite_properties: dict[tuple[str, str], Node] = {}
        self._categories: dict[tuple[str, str], type[Warning]] = {}

    def start(self, node: Node, attempt: Attempt) -> None:
        node.attempt = attempt
        self._hook.pytest_runtest_logstart(nodeid=attempt.nodeid, location=attempt.location)

    def finish(self, node: Node) -> None:
        assert node.attempt
        self._hook.pytest_runtest_logfinish(
            nodeid=node.attempt.nodeid, location=node.attempt.location
        )

    def restart(self, node: Node) -> None:
        former = node.attempt
        assert former
        self.finish(node)
        number = former.number + 1
        self.start(node, Attempt(former.test, former.nodeid, former.location, number, time.time()))

    def build(self, node: Node, data: ReportData) -> pytest.TestReport:
        assert node.attempt
        data |= _origin(node, node.attempt)
        # A worker that collected differently may know the test by another id.
        data["nodeid"] = node.attempt.nodeid
        # Each report repeats the output of the phases before it, which need not be kept twice.
        earlier = (each for logged in node.attempt.logged.values() for each in logged.sections)
        if data.get("sections") and (known := {tuple(each): each for each in earlier}):
            data["sections"] = [known.get(tuple(each), each) for each in data["sections"]]
        report: pytest.TestReport = reports.deserialise(self._config, data)
        vars(report)["node"] = node
        return report

    def make_up(self, node: Node, when: str, **fields: Any) -> pytest.TestReport:
        """A report that the worker could not make. Without ``fields``, it has passed."""
        assert node.attempt
        now = time.time()
        data: ReportData = {
            "$report_type": "TestReport",
            "location": node.attempt.location,
            "keywords": {},
            "when": when,
            "outcome": "passed",
            "longrepr": None,
            "start": now,
            "stop": now,
        }
        return self.build(node, data | fields)

    def log(self, node: Node, report: pytest.TestReport) -> None:
        assert node.attempt
        if type(report) is pytest.TestReport:
            node.attempt.logged[report.when] = report
        self._hook.pytest_runtest_logreport(report=report)

    def keep(self, node: Node, report: pytest.TestReport) -> None:
        """Keeps a report in case the worker is lost, without logging it."""
        assert node.attempt
        if type(report) is pytest.TestReport:
            node.attempt.unlogged[report.when] = report

    def build_quiet(self, node: Node, message: QuietReport) -> pytest.TestReport:
        attempt = node.attempt
        assert attempt
        if message.keywords is not None:
            attempt.common = quiet_fields(node, attempt, message.keywords)
        attempt.quiet = reports.Quiet.build(attempt.common, message)
        return attempt.quiet

    def log_unrun(self, node: Node, longrepr: object) -> None:
        """Fails the node's attempt, for a test that it could not start."""
        for when in PHASES:
            failure = {"outcome": "failed", "longrepr": longrepr} if when == "call" else {}
            self.log(node, self.make_up(node, when, **failure))

    def add_to_junit(self, node: Node, entry: JunitEntry) -> None:
        writer = session_api.junit(self._config)
        if writer is None:
            return
        if entry.kind != "suite":
            case = writer.node_reporter(self.make_up(node, "call"))
            getattr(case, entry.kind)(entry.name, entry.value)
        # A session fixture records its property once in each worker.
        elif self._suite_properties.setdefault((entry.name, entry.value), node) is node:
            writer.add_global_property(entry.name, entry.value)

    def warn(self, warning: RecordedWarning) -> None:
        category = self._categories.get(warning.category) or _category(*warning.category)
        self._categories[warning.category] = category
        # Another class may need more than its text to be built, or to be shown.
        is_simple = category.__init__ is Warning.__init__ or category.__module__ == "builtins"
        is_simple &= category.__str__ is Warning.__str__
        shown = category(warning.text) if is_simple else warning.text
        filename, lineno, line = warning.place
        source = object() if warning.has_source else None
        record = warnings.WarningMessage(shown, category, filename, lineno, None, line, source)
        place = {"when": warning.when, "nodeid": warning.nodeid, "location": warning.location}
        self._hook.pytest_warning_recorded.call_historic(
            kwargs={"warning_message": record, **place}
        )


def quiet_fields(node: Node, attempt: Attempt, keywords: dict[str, int]) -> dict[str, Any]:
    """The attributes that an attempt's quiet reports share."""
    fields = reports.Quiet.common_fields(attempt.nodeid, attempt.location, keywords)
    fields["node"] = node
    fields.update(_origin(node, attempt))
    return fields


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
