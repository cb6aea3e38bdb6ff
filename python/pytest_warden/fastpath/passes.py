"""Tells pytest's own plugins of a test whose three phases passed, without calling a hook.

Of those plugins, the session and the logging plugin do nothing with such a test, ``--lf`` forgets
it, and the JUnit writer adds an empty ``testcase``. The controller uses this; it patches nothing.
"""

from __future__ import annotations

import xml.etree.ElementTree as ET
from typing import Any

import pytest
from _pytest import cacheprovider, junitxml
from _pytest import logging as pytest_logging

from pytest_warden.fastpath.patcher import Known, Patcher
from pytest_warden.pytest_api import session as session_api

KNOWN: Known = {
    "_pytest.main": ("Session.pytest_runtest_logreport",),
    "_pytest.cacheprovider": ("LFPlugin.pytest_runtest_logreport",),
    "_pytest.logging": (
        *("LoggingPlugin.pytest_runtest_logstart", "LoggingPlugin.pytest_runtest_logreport"),
        *("LoggingPlugin.pytest_runtest_logfinish", "_LiveLoggingNullHandler"),
    ),
    "_pytest.junitxml": ("LogXML", "_NodeReporter", "mangle_test_address", "bin_xml_escape"),
    "_pytest.nodeid": ("NodeId.parse",),
}


class _TestCase:
    """All that the JUnit writer needs of a ``_NodeReporter`` whose test has ended."""

    __slots__ = ("_attributes",)

    def __init__(self, attributes: dict[str, str]) -> None:
        self._attributes = attributes

    def to_xml(self) -> ET.Element:
        return ET.Element("testcase", self._attributes)


class Passes:
    """``plugins`` are those that ``log`` stands in for, in all three report hooks."""

    def __init__(self, patcher: Patcher) -> None:
        self._last_failed = patcher.plugin("lfplugin", cacheprovider.LFPlugin)
        logs = patcher.plugin("logging-plugin", pytest_logging.LoggingPlugin)
        if logs and type(logs.log_cli_handler) is not pytest_logging._LiveLoggingNullHandler:
            logs = None
        junit = session_api.own_junit(patcher.config)
        is_stock = type(junit) is junitxml.LogXML and not patcher.has_own_methods(junit)
        is_silent = is_stock and (junit.logging == "no" or not junit.log_passing_tests)
        is_timed = is_silent and junit.report_duration in ("total", "call")
        self._junit: Any = junit if is_timed else None
        self._class_names: dict[tuple[str, ...], str] = {}
        self.plugins = list(filter(None, [patcher.session, self._last_failed, logs, self._junit]))

    def log(self, setup: Any, call: Any, teardown: Any) -> None:
        if self._last_failed and self._last_failed.lastfailed:
            self._last_failed.lastfailed.pop(call.id, None)
        if not (junit := self._junit):
            return
        # An earlier attempt, or another test with the same id, may have left its entry open.
        is_open = junit.node_reporters and (call.id, call.node) in junit.node_reporters
        if is_open or junit.open_reports or not call.id.names:
            for report in (setup, call, teardown):
                junit.pytest_runtest_logreport(report)
            return
        seconds = call.duration
        if junit.report_duration == "total":
            seconds = setup.duration + seconds + teardown.duration
        attributes = self._describe(call)
        attributes["time"] = f"{seconds:.3f}"
        junit.stats["passed"] += 1
        junit.node_reporters_ordered.append(_TestCase(attributes))

    def _describe(self, report: pytest.TestReport) -> dict[str, str]:
        junit, test = self._junit, report.id
        parents = (test.path, *test.names[:-1])
        if (class_name := self._class_names.get(parents)) is None:
            names = [junit.prefix] if junit.prefix else []
            names += junitxml.mangle_test_address(report.nodeid)[:-1]
            class_name = self._class_names[parents] = ".".join(names)
        name = test.names[-1] if test.params is None else f"{test.names[-1]}[{test.params}]"
        if not (name.isascii() and name.isprintable()):
            name = junitxml.bin_xml_escape(name)
        attributes = {"classname": class_name, "name": name}
        if "file" in junitxml.families[junit.family]["testcase"] and report.location:
            attributes["file"] = report.location[0]
            if report.location[1] is not None:
                attributes["line"] = str(report.location[1])
        return attributes
