"""In the controller: gathering which tests have passed, and saving them in the record."""

from __future__ import annotations

import collections
import re
import sys
from pathlib import Path

import pytest

from pytest_warden import _native
from pytest_warden.features.changed.choice import Choice
from pytest_warden.protocol.codec import Message
from pytest_warden.runtime.reports import QUARANTINED
from pytest_warden.runtime.text import printable

# A skip by one of these was decided by code that ran at import, whose inputs are recorded.
_SKIP_MARKS = ("skip", "skipif")
# The reason that importorskip gives. The installed packages and the lookup are recorded too.
_MISSING_MODULE = re.compile(r"Skipped: could not import '[\w.]+': No module named")
_EXPLAINED_BY_TESTS = (pytest.ExitCode.OK, pytest.ExitCode.INTERRUPTED)


def _is_expected_skip(report: pytest.TestReport) -> bool:
    if not report.skipped:
        return False
    if hasattr(report, "wasxfail"):
        return report.wasxfail != QUARANTINED
    is_marked = report.when == "setup" and any(name in report.keywords for name in _SKIP_MARKS)
    return is_marked or bool(_MISSING_MODULE.search(str(report.longrepr)))


class Outcomes:
    """Follows the reports, and saves once the exit code is final."""

    def __init__(self, selection: _native.ChangedSelection, record: Path) -> None:
        self._selection, self._record = selection, record
        self._seconds: dict[str, float] = collections.defaultdict(float)
        self._finished: set[str] = set()
        self._not_passed: set[str] = set()
        self._skipped_by_unittest: set[str] = set()
        self._has_failure = self._has_fault = False

    def pytest_warden_message(self, message: Message) -> None:
        if isinstance(message, Choice):
            self._skipped_by_unittest.update(message.skipped_by_unittest)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        nodeid = report.nodeid
        self._seconds[nodeid] += report.duration
        is_settled = report.passed or (report.skipped and nodeid in self._skipped_by_unittest)
        if not is_settled and not _is_expected_skip(report):
            self._not_passed.add(nodeid)
            self._has_failure |= report.failed
        elif report.when == "teardown":
            self._finished.add(nodeid)

    def pytest_warden_fault(self) -> None:
        self._has_fault = True

    def pytest_warden_exiting(self, exit_code: int) -> None:
        # If something else has failed the run, a next run without its tests could be green.
        is_failed_by_tests = exit_code == pytest.ExitCode.TESTS_FAILED and self._has_failure
        counts = not self._has_fault and (exit_code in _EXPLAINED_BY_TESTS or is_failed_by_tests)
        passed = self._finished - self._not_passed if counts else ()
        try:
            _native.create_state_folder(self._record.parent)
            with _native.FileLock(self._record.with_name(f"{self._record.name}.lock")):
                times = [(nodeid, self._seconds[nodeid]) for nodeid in passed]
                problem = self._selection.save(times, list(self._not_passed))
        except OSError as error:
            problem = f"cannot write {self._record}: {error.strerror or error}"
        if problem:
            text = f"warden: warning: this run's passes were not recorded: {problem}"
            print(printable(text), file=sys.stderr)
