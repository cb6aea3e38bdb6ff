"""Watching a run without an engine through pytest's hooks: serial, xdist's or a cooperative one."""

from __future__ import annotations

import contextlib
import os
import tempfile
from collections.abc import Iterable
from time import time

import pytest

from pytest_warden import _native
from pytest_warden.features.poolwatch import crash_reporter
from pytest_warden.features.poolwatch.request import Request, Target
from pytest_warden.features.poolwatch.settings import ReportSettings
from pytest_warden.runtime.reports import PHASES

IGNORED = "poolwatch_ignore"
_PYTEST_TIMEOUT_MESSAGES = ("Failed: Timeout >", "Failed: Timeout (>")
_PHASE_NUMBERS = {when: number for number, when in enumerate(PHASES)}


def ignored_ids(items: Iterable[pytest.Item]) -> list[str]:
    return [item.nodeid for item in items if item.get_closest_marker(IGNORED)]


def _encoded(nodeid: str) -> bytes:
    return nodeid.encode("utf-8", "surrogatepass")


def _loss(report: pytest.TestReport) -> _native.LossKind | None:
    """What ended the test, for a report from a shard or an event log, or from pytest-timeout."""
    crash = getattr(report.longrepr, "reprcrash", None)
    if getattr(crash, "message", "").startswith(_PYTEST_TIMEOUT_MESSAGES):
        return _native.LossKind.TIMEOUT
    return getattr(_native.LossKind, getattr(report, "warden_loss", ""), None)


class Observer:
    """Logs when each test starts and ends, for the report of a run without ``--warden``."""

    def __init__(self, config: pytest.Config, chosen: ReportSettings) -> None:
        self._config, self._chosen = config, chosen
        self._target: Target = (1, "pytest serial execution", "detected")
        self._interrupted: float | None = None
        self._cleanup = contextlib.ExitStack()
        config.add_cleanup(self._cleanup.close)
        fd, self._path = tempfile.mkstemp(prefix="pytest-warden-")
        os.close(fd)
        self._cleanup.callback(os.unlink, self._path)
        self._log = _native.ObservationLog(self._path)
        self._cleanup.callback(self._log.close)

    def _select(self, ids: Iterable[str], ignored: bool = False) -> None:
        self._log.selected(list(map(_encoded, ids)), ignored)

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        config = self._config
        self._select(item.nodeid for item in session.items)
        self._select(ignored_ids(session.items), ignored=True)

        def is_used(plugin: str) -> bool:
            marked = (item.get_closest_marker(plugin.replace("-", "_")) for item in session.items)
            return config.pluginmanager.has_plugin(plugin) and any(marked)

        if is_used("asyncio-cooperative"):
            limit = config.getoption("max_asyncio_tasks") or config.getini("max_asyncio_tasks")
            self._target = (int(limit), "pytest-asyncio-cooperative", "detected")
        elif is_used("asyncio-concurrent"):
            self._target = (None, "observed peak (dynamic asyncio groups)", "fallback")
        request = self._chosen.request(self._target)
        if request.json or request.html or request.trace:
            self._cleanup.enter_context(crash_reporter.running(self._path, request))

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_setupnodes(self, specs: list[object]) -> None:
        self._target = (len(specs), "pytest-xdist", "detected")

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_node_collection_finished(self, ids: list[str]) -> None:
        self._select(ids)

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: object) -> None:
        self._select(getattr(node, "workeroutput", {}).get(IGNORED, ()), ignored=True)

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        self._log.start(_encoded(nodeid), time())

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        nodeid, phase = _encoded(report.nodeid), _PHASE_NUMBERS.get(report.when)
        if phase is None:
            node = getattr(report, "node", None)
            self._log.crash(nodeid, node.gateway.id if node else "main", time())
        elif not hasattr(report, "context"):  # A subtest's report is not a phase.
            worker = getattr(report, "worker_id", "main")
            if phase == 0 and IGNORED in report.keywords:
                self._log.selected([nodeid], True)
            span = (report.start, report.stop) if report.start else (time(), time())
            self._log.report(nodeid, worker, phase, report.outcome, span)
            if not report.passed and (loss := _loss(report)) is not None:
                self._log.loss(nodeid, loss)

    def pytest_runtest_logfinish(self, nodeid: str) -> None:
        self._log.finish(_encoded(nodeid), time())

    def pytest_keyboard_interrupt(self) -> None:
        self._interrupted = time()

    def recording(self) -> tuple[_native.Recording, Request]:
        self._log.close()
        ended = self._interrupted or time()
        recording = _native.Recording.from_observation_log(self._path, ended, has_crashed=False)
        return recording, self._chosen.request(self._target)
