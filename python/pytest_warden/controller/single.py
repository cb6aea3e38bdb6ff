"""The controller of a run with one worker. It runs none of the project's code."""

from __future__ import annotations

import contextlib
import socket
import sys
from collections.abc import Generator
from typing import Any, cast

import pytest

from pytest_warden import _native
from pytest_warden.controller.nodes import Node
from pytest_warden.protocol import codec, messages
from pytest_warden.protocol.inputs import HookCall, WorkerInput
from pytest_warden.protocol.messages import Configured, ExitedEarly, StartFailed
from pytest_warden.pytest_api import hooks, reports, terminal
from pytest_warden.pytest_api import session as session_api
from pytest_warden.runtime import errors
from pytest_warden.runtime.reports import serialise

# The controller needs these hooks to read the command line and a plugin's own report types.
_ALWAYS = ("pytest_addoption", "pytest_report_from_serializable", "pytest_report_to_serializable")


def await_configuration(
    engine: _native.Engine, wakeups: socket.socket
) -> tuple[Configured | StartFailed | ExitedEarly | None, list[_native.Event]]:
    """Waits until the worker is configured, or has failed to start.

    Returns the worker's message, or ``None`` if the worker was lost, and the unhandled events.
    """
    exited: ExitedEarly | None = None
    others: list[_native.Event] = []
    while True:
        wakeups.recv(4096)
        events = engine.events()
        for at, event in enumerate(events):
            message = None
            if isinstance(event, _native.WorkerMessage):
                message = codec.decode(event.payload)
            if isinstance(message, Configured | StartFailed):
                return message, others + events[at + 1 :]
            if isinstance(event, _native.EngineFailed):
                raise errors.from_engine(event.text, event.hint)
            if isinstance(event, _native.WorkerLost | _native.Ended):
                return exited, others + events[at:]
            if isinstance(message, ExitedEarly):
                # The worker's output may still be on its way.
                exited = message
            elif isinstance(event, _native.Output):
                _write(event.is_stderr, event.text)
            else:
                others.append(event)


def _write(to_stderr: bool, text: bytes) -> None:
    stream = sys.stderr if to_stderr else sys.stdout
    if stream is not None:
        stream.write(text.decode(stream.encoding or "utf-8", "replace"))
        stream.flush()


class SingleController:
    """The plugin that makes the controller use the only worker's options and show its output.

    It is created just before the conftests would load, and stops them from loading here.
    """

    def __init__(
        self, config: pytest.Config, args: list[str], start: Configured | ExitedEarly | None
    ) -> None:
        self._config, self._start = config, start
        known = config.known_args_namespace
        configured = start if isinstance(start, Configured) else Configured({}, [], None)
        self._options: dict[str, object] = vars(known) | configured.options
        self._base_temp = configured.base_temp
        self.in_controller = configured.in_controller
        self.header: list[str | list[str]] | None = None
        self._summaries: list[str] = []
        self._after_summary = ""
        self._log = _ReportLog(config)
        self._is_junit_written = False
        # Whether the controller knows of something that the worker's JUnit file lacks.
        self._is_workers_junit_incomplete = False

        # Only the worker knows the conftests' flags and ini keys, and so it checks them.
        args[:] = ["--", *cast("list[str]", self._options["file_or_dir"])]
        known.noconftest = True
        hooks.remove(config, config, ["pytest_collection"])
        given = [p for p in config.invocation_params.plugins or () if not isinstance(p, str)]
        self.in_controller += map(hooks.package_of, given)
        for plugin in config.pluginmanager.get_plugins():
            if hooks.is_foreign(plugin) and hooks.package_of(plugin) not in self.in_controller:
                hooks.disable(config, plugin, keep=_ALWAYS)

    def apply_options(self) -> int | None:
        """Adopts the worker's options. Returns the exit code if the worker had no session."""
        if isinstance(self._start, ExitedEarly):
            if self._start.usage_errors is not None:
                raise pytest.UsageError(*self._start.usage_errors or ())
            return self._start.code
        # The worker has already cleared the cache.
        vars(self._config.option).update(self._options, cacheclear=False)
        return None

    @pytest.hookimpl(trylast=True)
    def pytest_configure(self) -> None:
        session_api.share_base_temp(self._config, self._base_temp)

    def complete_input(self, given: WorkerInput, node: Node) -> WorkerInput:
        reporter = terminal.reporter(self._config)
        return given._replace(
            in_controller=self.in_controller,
            shows_header=bool(reporter and reporter.showheader and not reporter.no_header),
            earlier_calls=self._log.for_new_worker() if node.number else [],
        )

    def pytest_warden_message(self, message: codec.Message) -> None:
        match message:
            case messages.Header() if self.header is None:
                self.header = message.parts
            case messages.PluginOutput(is_after_summary=True):
                self._after_summary += message.text
            case messages.PluginOutput():
                self._summaries.append(message.text)
            case messages.HasReporters() if not self._config.pluginmanager.is_registered(self._log):
                self._config.pluginmanager.register(self._log)
            case messages.JunitWritten():
                self._is_junit_written = True

    def pytest_warden_fault(self) -> None:
        self._is_workers_junit_incomplete = True

    def pytest_testnodeready(self, node: Node) -> None:
        self._log.node = node

    def pytest_testnodedown(self, error: object) -> None:
        self._is_workers_junit_incomplete |= error is not None

    def pytest_report_header(self) -> list[str]:
        parts = reversed(self.header or [])
        return [line for part in parts for line in ([part] if isinstance(part, str) else part)]

    @pytest.hookimpl(tryfirst=True)
    def pytest_report_teststatus(self, report: pytest.TestReport | pytest.CollectReport) -> object:
        return reports.status_from_worker(report)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self) -> Generator[None, object, object]:
        try:
            return (yield)
        finally:
            # Keep the worker's JUnit file, because its plugins may have changed or moved it.
            if self._is_junit_written and not self._is_workers_junit_incomplete:
                hooks.remove(
                    self._config, session_api.junit(self._config), ["pytest_sessionfinish"]
                )

    def pytest_terminal_summary(self, terminalreporter: terminal.Reporter) -> None:
        for text in filter(None, self._summaries):
            terminal.end_line(terminalreporter)
            terminalreporter.write(text)

    def pytest_unconfigure(self) -> None:
        encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
        with contextlib.suppress(OSError):
            _write(False, self._after_summary.encode(encoding, "replace"))


class _ReportLog:
    """Records the calls of the report hooks, to replay them in a replacement worker.

    With each call goes whether a worker's plugins have already seen it.
    """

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
        # An error outside the tests has no node, and is not passed to any worker.
        if hasattr(report, "node"):
            self._add("pytest_runtest_logreport", not self.node.is_terminating, report=report)

    def pytest_runtest_logfinish(self, nodeid: str, location: object) -> None:
        attempt = self.node.attempt
        is_seen = not self.node.is_terminating or bool(attempt and "teardown" in attempt.unlogged)
        self._add("pytest_runtest_logfinish", is_seen, nodeid=nodeid, location=location)

    def for_new_worker(self) -> list[HookCall]:
        unseen, self._unseen = self._unseen, set()
        calls = []
        for at, (name, arguments) in enumerate(self._calls):
            if report := arguments.get("report"):
                arguments = {"report": serialise(self._config, reports.without_origin(report))}
            calls.append((name, arguments, at not in unseen))
        return calls
