"""Writing a run's reports to a file as they arrive, so that a crash or a hang loses none."""

from __future__ import annotations

import collections
import json
import os
import time
from pathlib import Path

import pytest

from pytest_warden.features.check import record
from pytest_warden.runtime.reports import headline

# The first words of the failures that warden makes for a test whose worker was lost.
_LOSSES = {"Timeout: ": record.TIMEOUT, "Crash: ": record.CRASH, "Memory limit: ": record.MEMORY}


class Recorder:
    """Writes one JSON line for each event. Raises ``FileExistsError`` in all but one process."""

    def __init__(self, folder: Path) -> None:
        # These are bound now, because the hooks run while a test may fake the clock or the files.
        self._file = open(folder / record.FILE, "xb", buffering=0)  # noqa: SIM115
        self._encode, self._getpid = json.JSONEncoder().encode, os.getpid
        self._clock = time.monotonic
        self._pid, self._began = os.getpid(), time.monotonic()
        self._subtests: collections.Counter[tuple[str, str]] = collections.Counter()
        self._is_collected = False
        self._write("process", self._pid)

    def _write(self, *event: object) -> None:
        # A forked worker, or a test that forks, has inherited this object.
        if self._getpid() == self._pid and not self._file.closed:
            self._file.write(f"{self._encode(event)}\n".encode("ascii"))

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if not report.passed:
            outcome = record.COLLECTION_ERROR if report.failed else "skipped in collection"
            self._write("outcome", str(report.nodeid), outcome, headline(report))

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logstart(self, nodeid: str) -> None:
        if not self._is_collected:
            self._is_collected = True
            self._write("seconds", self._clock() - self._began)
        self._write("start", str(nodeid))

    # Last, because the terminal's hook fails a test whose subtests have failed.
    @pytest.hookimpl(trylast=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        nodeid, worker = str(report.nodeid), str(getattr(report, "worker_id", ""))
        if report.duration > 1:
            self._write("seconds", report.duration)
        outcome = _outcome(report)
        if type(report).__name__.lower() == "subtestreport":
            # By position: a subtest's own label can hold addresses, and need not be unique.
            self._subtests[nodeid, worker] += 1
            outcome = outcome and f"subtest {self._subtests[nodeid, worker]} {outcome}"
        elif report.when == "setup":
            self._subtests.pop((nodeid, worker), None)
            self._write("worker", nodeid, worker)
        if outcome:
            message = headline(report)
            self._write("outcome", nodeid, outcome, message)
            if loss := next((_LOSSES[k] for k in _LOSSES if message.startswith(k)), None):
                self._write("loss", nodeid, loss)

    def pytest_runtest_logfinish(self, nodeid: str) -> None:
        self._write("finish", str(nodeid))

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        self._began = self._clock()
        self._write("end", str(session.config.getoption("numprocesses", None)))

    @pytest.hookimpl(trylast=True)
    def pytest_unconfigure(self) -> None:
        self._write("seconds", self._clock() - self._began)
        self._file.close()


def _outcome(report: pytest.TestReport) -> str | None:
    """``None`` for a set-up or teardown that went well, and for an attempt that is run again."""
    outcome = str(report.outcome)
    if outcome == "rerun" or (report.passed and report.when != "call"):
        return None
    if hasattr(report, "wasxfail") and not report.failed:
        outcome = "xpassed" if report.passed else "xfailed"
    if report.when == "call":
        return outcome
    return f"{'error' if report.failed else outcome} in {report.when}"
