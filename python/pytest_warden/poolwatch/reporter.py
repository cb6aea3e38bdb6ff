"""Writing the report at the end of the session, from the engine's recording or the observer's."""

from __future__ import annotations

import dataclasses
import warnings
from collections.abc import Generator
from typing import Any

import pytest

from pytest_warden.controller.text import printable
from pytest_warden.poolwatch import wishes
from pytest_warden.poolwatch.observer import IGNORED, Observer, ignored_ids


def install(config: pytest.Config) -> None:
    wished = wishes.read(config, config.option)
    manager = config.pluginmanager
    # pytest-poolwatch's own, which would write the same files.
    if manager.has_plugin("poolwatch-runtime"):
        manager.unregister(name="poolwatch-runtime")
    if not wished.need_recording or manager.has_plugin("warden-worker"):
        return
    manager.register(
        _XdistWorker() if hasattr(config, "workerinput") else _Reporter(config, wished)
    )


class _XdistWorker:
    def pytest_collection_finish(self, session: Any) -> None:
        session.config.workeroutput[IGNORED] = ignored_ids(session.items)


class _Reporter:
    def __init__(self, config: pytest.Config, wished: wishes.Wishes) -> None:
        self._config, self._wished = config, wished
        self._lines: list[str] = []
        self._observer: Observer | None = None
        if not config.pluginmanager.has_plugin("warden-controller"):
            self._observer = Observer(config, wished)
            config.pluginmanager.register(self._observer)

    # Innermost, so that other plugins have set the exit status and the summary is still to come.
    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> Generator[None]:
        result = yield
        if controller := self._config.pluginmanager.get_plugin("warden-controller"):
            recording, cpu = controller.recording()
            slots = recording.slots or self._config.option.numprocesses or 1
            request = self._wished.request((slots, "pytest-warden", "detected"))
        else:
            assert self._observer
            (recording, request), cpu = self._observer.recording(), 0.0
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

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if self._wished.summary and self._lines:
            terminalreporter.write_sep("=", "PoolWatch summary")
            for line in self._lines:
                terminalreporter.write_line(printable(line))
