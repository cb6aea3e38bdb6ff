"""``pytest-warden report``: an event log, shown through pytest's ordinary reporters."""

from __future__ import annotations

from pathlib import Path

import pytest

from pytest_warden import _native, hookspecs
from pytest_warden.config import settings
from pytest_warden.config.values import Sources
from pytest_warden.controller.faults import GREEN, Faults
from pytest_warden.controller.nodes import Node
from pytest_warden.controller.run import Run
from pytest_warden.features.quarantine.plugin import QuarantineReporter
from pytest_warden.protocol import codec
from pytest_warden.runtime import reporting_session

_BATCH = 1000
# These events answered a user or a debugger at the time, and say nothing about the results.
_LIVE_ONLY = (
    *(_native.TerminalLent, _native.TerminalReturned, _native.WorkerInspected),
    *(_native.StacksDumped, _native.Estimate),
)


def run(path: Path, for_pytest: list[str]) -> int:
    return reporting_session.run(_Replay(_FileSource(path)), for_pytest)


class _FileSource:
    """The ``EventSource`` of a finished run. Commands to the engine are ignored."""

    run_id = ""
    received_signal = None

    def __init__(self, path: Path) -> None:
        self._path = path
        # The exit code of the run that wrote the log. None if that run never finished.
        self.exit_code: int | None = None
        try:
            self._reader = _native.EventLogReader(path)
        except ValueError as error:
            raise self._unreadable(error) from None

    def _unreadable(self, error: Exception) -> pytest.UsageError:
        return pytest.UsageError(f"cannot read {self._path}: {error}")

    def wait(self, timeout: float | None) -> list[_native.Event] | None:
        events: list[_native.Event] = []
        try:
            while len(events) < _BATCH and (event := self._reader.next_event()):
                if isinstance(event, _native.ControllerExited):
                    self.exit_code = event.exit_code
                elif _is_for_reporters(event):
                    events.append(event)
        except (ValueError, EOFError, TypeError) as error:
            raise self._unreadable(error) from None
        return events or None

    def close(self) -> None:
        """Reads on to the last line, which comes after the run's last event."""
        while self.wait(None):
            pass

    def configure_worker(self, node: Node) -> None: ...
    def keep_for_workers(self, payload: bytes) -> None: ...
    def give_up_set_up(self, set_up: str, limit: float | None, reason: str) -> None: ...
    def lend_terminal(self, worker: int) -> None: ...
    def close_lost_attempt(
        self, worker: int, reports: list[_native.PhaseReport], wants_retry: bool
    ) -> None: ...
    def request_estimate(self) -> None: ...
    def stop(self) -> None: ...
    def interrupt(self) -> None: ...


def _is_for_reporters(event: _native.Event) -> bool:
    if isinstance(event, _native.WorkerMessage):
        try:
            codec.decode(event.payload)
        except codec.UnknownMessageError:
            # The feature that sent it is not loaded here.
            return False
    return not isinstance(event, _LIVE_ONLY)


class _Replay:
    """Replaces collection and the test loop, as the controller of a live run does."""

    _run: Run
    _faults: Faults

    def __init__(self, source: _FileSource) -> None:
        self._source = source

    def pytest_configure(self, config: pytest.Config) -> None:
        config.pluginmanager.add_hookspecs(hookspecs)
        config.pluginmanager.add_hookspecs(hookspecs.XdistHooks)
        config.pluginmanager.register(QuarantineReporter())

    def pytest_collection(self, session: pytest.Session) -> bool:
        chosen = settings.read(Sources(session.config, session.config.option))
        self._faults = Faults(session)
        self._run = Run(session, chosen, self._source, self._faults)
        self._run.collect(idle_work=iter(()))
        return True

    def pytest_runtestloop(self) -> bool:
        self._run.run_tests()
        return True

    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if session.exitstatus == pytest.ExitCode.USAGE_ERROR:
            return
        self._run.events.display.end()
        code = self._source.exit_code
        if code is None:
            self._faults.report("the event log ends before its run did")
        elif code not in GREEN and session.exitstatus in GREEN:
            self._faults.report(
                f"the run ended with exit code {code}, for a reason that its events do not show, "
                "such as a plugin's check in the controller"
            )
