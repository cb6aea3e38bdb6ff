"""The controller's part: it runs none of the project's code, and is configured by the worker."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Generator
from typing import TYPE_CHECKING, Any

import pytest

from pytest_warden import wire
from pytest_warden.private import hooks, reports, terminal
from pytest_warden.private import session as private
from pytest_warden.worker.reports import serialise

if TYPE_CHECKING:
    from pytest_warden.controller.launch import Launch
    from pytest_warden.controller.nodes import Node

# The controller needs these to read the command line, and a plugin's own kind of report.
_ALWAYS = ("pytest_addoption", "pytest_report_from_serializable", "pytest_report_to_serializable")


def await_configuration(launch: Launch) -> tuple[str, Any]:
    """The worker's first word: ``configured``, ``start failed``, ``exited`` or ``lost``."""
    exited = None
    while True:
        launch.bell.recv(4096)
        events = launch.engine.events()
        for at, (name, *fields) in enumerate(events):
            word, data = wire.unpack(fields[1]) if name == "note" else (name, None)
            if word in ("configured", "start failed"):
                launch.early_events += events[at + 1 :]
                return word, data
            if word in ("lost", "ended", "failed"):
                launch.early_events += events[at:]
                return exited or ("lost", None)
            if word == "exited":
                # Its output may still be on the way.
                exited = word, data
            elif word == "output":
                _write(*fields)
            else:
                launch.early_events.append(events[at])


def _write(to_stderr: bool, text: bytes) -> None:
    stream = sys.stderr if to_stderr else sys.stdout
    if stream is not None:
        stream.write(text.decode(stream.encoding or "utf-8", "replace"))
        stream.flush()


class SingleController:
    """Made while the conftests are about to load, which it prevents."""

    def __init__(self, config: pytest.Config, args: list[str], word: str, data: Any) -> None:
        self._config, self._word, self._data = config, word, data
        known = config.known_args_namespace
        told = data if word == "configured" else {}
        self._options: dict[str, Any] = vars(known) | told.get("options", {})
        self._base_temp: str | None = told.get("base_temp")
        self.in_controller: list[str] = told.get("in_controller", [])
        self.header: list[Any] | None = None
        self._summaries: list[str] = []
        self._after_summary = ""
        self._log = _ReportLog(config)
        self._is_junit_written = self._has_lost_worker = False

        # Only the worker knows the conftests' flags and ini keys, and so it checks them.
        args[:] = ["--", *self._options["file_or_dir"]]
        known.noconftest = True
        hooks.remove(config, config, ["pytest_collection"])
        given = [p for p in config.invocation_params.plugins or () if not isinstance(p, str)]
        self.in_controller += map(hooks.package_of, given)
        for plugin in config.pluginmanager.get_plugins():
            if hooks.is_foreign(plugin) and hooks.package_of(plugin) not in self.in_controller:
                hooks.disable(config, plugin, keep=_ALWAYS)

    def apply_options(self) -> int | None:
        """Returns the exit code, if the worker's pytest has ended without a session."""
        if self._word == "exited":
            if isinstance(self._data, list):
                raise pytest.UsageError(*self._data)
            return int(self._data)
        # The worker has done these.
        vars(self._config.option).update(self._options, cacheclear=False)
        return None

    @pytest.hookimpl(trylast=True)
    def pytest_configure(self) -> None:
        private.share_base_temp(self._config, self._base_temp)

    def input_for(self, node: Node) -> dict[str, Any]:
        reporter = terminal.reporter(self._config)
        return {
            "in_controller": self.in_controller,
            "shows_header": bool(reporter and reporter.showheader and not reporter.no_header),
            "earlier": self._log.for_new_worker() if node.number else [],
        }

    def pytest_warden_note(self, node: Node, name: str, data: Any) -> None:
        if name == "header":
            self.header = data if self.header is None else self.header
        elif name == "summary":
            self._summaries.append(data)
        elif name == "after summary":
            self._after_summary += data
        elif name == "has reporters" and not self._config.pluginmanager.is_registered(self._log):
            self._config.pluginmanager.register(self._log)
        elif name == "junit written":
            self._is_junit_written = True

    def pytest_testnodeready(self, node: Node) -> None:
        self._log.node = node

    def pytest_testnodedown(self, error: object) -> None:
        self._has_lost_worker |= error is not None

    def pytest_report_header(self) -> list[str]:
        parts = reversed(self.header or [])
        return [line for part in parts for line in ([part] if isinstance(part, str) else part)]

    @pytest.hookimpl(tryfirst=True)
    def pytest_report_teststatus(self, report: Any) -> Any:
        return reports.status_from_worker(report)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self) -> Generator[None, Any, Any]:
        try:
            return (yield)
        finally:
            # The worker's plugins may have changed or moved the file since.
            if self._is_junit_written and not self._has_lost_worker:
                hooks.remove(self._config, private.junit(self._config), ["pytest_sessionfinish"])

    def pytest_terminal_summary(self, terminalreporter: terminal.Reporter) -> None:
        for text in filter(None, self._summaries):
            terminal.end_line(terminalreporter)
            terminalreporter.write(text)

    def pytest_unconfigure(self) -> None:
        with contextlib.suppress(OSError):
            _write(False, self._after_summary.encode(sys.stdout.encoding or "utf-8", "replace"))


class _ReportLog:
    """The calls of the report hooks so far, and whether a worker's plugins have had each."""

    node: Node

    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._calls: list[tuple[str, dict[str, Any]]] = []
        self._unseen: set[int] = set()

    def _add(self, name: str, is_seen: bool, **arguments: Any) -> None:
        if not is_seen:
            self._unseen.add(len(self._calls))
        self._calls.append((name, arguments))

    def pytest_runtest_logstart(self, nodeid: str, location: object) -> None:
        self._add("pytest_runtest_logstart", True, nodeid=nodeid, location=location)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._add("pytest_runtest_logreport", not self.node.is_condemned, report=report)

    def pytest_runtest_logfinish(self, nodeid: str, location: object) -> None:
        attempt = self.node.attempt
        is_seen = not self.node.is_condemned or bool(attempt and "teardown" in attempt.unlogged)
        self._add("pytest_runtest_logfinish", is_seen, nodeid=nodeid, location=location)

    def for_new_worker(self) -> list[tuple[str, dict[str, Any], bool]]:
        unseen, self._unseen = self._unseen, set()
        calls = []
        for at, (name, arguments) in enumerate(self._calls):
            if report := arguments.get("report"):
                arguments = {"report": serialise(self._config, reports.without_origin(report))}
            calls.append((name, arguments, at not in unseen))
        return calls
