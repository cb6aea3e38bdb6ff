"""Writing the report at the end of the session, from the engine's recording or the observer's."""

from __future__ import annotations

import dataclasses
import time
import warnings
from collections.abc import Generator
from typing import TYPE_CHECKING

import pytest

from pytest_warden import _native
from pytest_warden.config.settings import Needs
from pytest_warden.config.values import Sources
from pytest_warden.features.poolwatch import settings
from pytest_warden.features.poolwatch.observer import IGNORED, Observer, ignored_ids
from pytest_warden.runtime.text import printable

if TYPE_CHECKING:
    from pytest_warden.controller.context import ControllerContext


@pytest.hookimpl(optionalhook=True)
def pytest_warden_needs(given: Sources) -> Needs:
    return Needs(timeline=settings.read(given).need_recording)


@pytest.hookimpl(trylast=True)
def pytest_configure(config: pytest.Config) -> None:
    chosen = settings.read(Sources(config, config.option))
    manager = config.pluginmanager
    # pytest-poolwatch's own plugin would write the same files.
    if manager.has_plugin("poolwatch-runtime"):
        manager.unregister(name="poolwatch-runtime")
    if not chosen.need_recording or manager.has_plugin("warden-worker"):
        return
    manager.register(
        _XdistWorker() if hasattr(config, "workerinput") else _Reporter(config, chosen)
    )


class _XdistWorker:
    """In an xdist worker: tells the controller which tests the report must ignore."""

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        vars(session.config)["workeroutput"][IGNORED] = ignored_ids(session.items)


class _Reporter:
    """Records the run, and writes the report files and the terminal summary."""

    def __init__(self, config: pytest.Config, chosen: settings.ReportSettings) -> None:
        self._config, self._chosen = config, chosen
        self._lines: list[str] = []
        self._recording: _native.Recording | None = None
        self._cpu_at_start = time.process_time()
        self._observer: Observer | None = None
        if not config.pluginmanager.has_plugin("warden-controller"):
            self._observer = Observer(config, chosen)
            config.pluginmanager.register(self._observer)

    @pytest.hookimpl(optionalhook=True)
    def pytest_warden_controller_start(self, controller: ControllerContext) -> None:
        self._recording = _native.Recording(controller.engine)

    @pytest.hookimpl(optionalhook=True)
    def pytest_warden_planned(self) -> None:
        self._cpu_at_start = time.process_time()

    # Innermost, so that other plugins have set the exit status and the summary is still to come.
    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> Generator[None]:
        result = yield
        if recording := self._recording:
            cpu = time.process_time() - self._cpu_at_start
            slots = recording.slots or self._config.option.numprocesses or 1
            request = self._chosen.request((slots, "pytest-warden", "detected"))
        elif self._observer:
            (recording, request), cpu = self._observer.recording(), 0.0
        else:
            return result
        status = int(session.exitstatus)
        request = dataclasses.replace(request, exit_status=status, controller_cpu=cpu)
        self._lines, failures = recording.report(request)
        for failure in failures:
            # Recorded, not raised: under -W error it would change the exit code.
            record = warnings.WarningMessage(
                pytest.PytestWarning(failure), pytest.PytestWarning, __file__, 0
            )
            self._config.hook.pytest_warning_recorded.call_historic(
                kwargs={"warning_message": record, "when": "config", "nodeid": "", "location": None}
            )
        return result

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        if self._chosen.summary and self._lines:
            terminalreporter.write_sep("=", "PoolWatch summary")
            for line in self._lines:
                terminalreporter.write_line(printable(line))
