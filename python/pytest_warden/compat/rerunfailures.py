"""pytest-rerunfailures reruns failures in the worker. warden reruns a test that kills its worker.

The plugin's own support for xdist is turned off. That support needs xdist itself, and a socket in
each worker, which forks would share.
"""

from __future__ import annotations

import re
import sys
from collections.abc import Generator
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import pytest

from pytest_warden import _native
from pytest_warden.protocol.codec import Message, message
from pytest_warden.worker.context import WorkerContext

if TYPE_CHECKING:
    from pytest_warden.controller.nodes import Node

_NO_MORE_RERUNS = 10**9


@message("rerun policy")
class RerunPolicy(NamedTuple):
    """When the running test may be rerun, in case it takes its worker down."""

    reruns: int
    # Patterns for the failure's message.
    only: list[str]
    never: list[str]
    run_folder: str


def _plugin(config: pytest.Config) -> Any:
    module = sys.modules["pytest_rerunfailures"]
    patch = pytest.MonkeyPatch()
    config.add_cleanup(patch.undo)
    patch.setattr(module, "HAS_PYTEST_HANDLECRASHITEM", False)
    patch.setattr(module, "works_with_current_xdist", lambda: True)
    return module


class _SuiteReruns:
    """The count behind ``--max-suite-reruns``, as the length of a file that all workers share."""

    def __init__(self, folder: Path) -> None:
        self._file = folder / "reruns"

    def get_suite_reruns(self) -> int:
        return self._file.stat().st_size if self._file.exists() else 0

    def try_increment_suite_reruns(self, limit: int) -> bool:
        with _native.FileLock(self._file.with_suffix(".lock")), self._file.open("ab") as file:
            return file.tell() < limit and bool(file.write(b"."))


class Controller:
    """Applies a test's rerun policy when the test has taken its worker down."""

    def __init__(self, config: pytest.Config) -> None:
        self._config, self._module = config, _plugin(config)
        self._policies: dict[Node, tuple[int, RerunPolicy]] = {}

    def pytest_sessionstart(self, session: pytest.Session) -> None:
        self.session = session

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        """Takes an attempt's failed subtests out of the counts once it is rerun."""
        if hook := getattr(self._module.XDistHooks, "pytest_runtest_logreport", None):
            hook(self, report)

    def pytest_report_teststatus(self, report: pytest.TestReport) -> object:
        """With one worker, the plugin's own hooks are not called in the controller."""
        return self._module.pytest_report_teststatus(report)

    def pytest_warden_message(self, node: Node, message: Message) -> None:
        if isinstance(message, RerunPolicy) and node.attempt:
            self._policies[node] = (node.attempt.test, message)

    def pytest_handlecrashitem(self, crashitem: str, report: Any, sched: Any) -> None:
        attempt = report.node.attempt
        test, policy = self._policies.get(report.node, (None, None))
        if policy is None or test != attempt.test:
            return
        reruns, only, never, folder = policy
        report.rerun = attempt.number - 1
        message = report.longrepr.reprcrash.message
        allowed = not only or any(re.search(pattern, message) for pattern in only)
        if report.rerun >= reruns or not allowed or any(re.search(p, message) for p in never):
            return
        limit = self._config.getoption("max_suite_reruns", None)
        if limit is None or _SuiteReruns(Path(folder)).try_increment_suite_reruns(limit):
            sched.mark_test_pending(crashitem)


class Worker:
    """Sends each test's rerun policy, and gives the plugin the counts from other workers."""

    def __init__(self, worker: WorkerContext) -> None:
        self._worker, self._config = worker, worker.config
        self._module = _plugin(worker.config)

    def pytest_collection_finish(self) -> None:
        counts = getattr(self._config, "failures_db", None)
        if counts is not None:
            shared = _SuiteReruns(self._worker.run_folder)
            counts.get_test_failures = lambda _nodeid: self._worker.earlier_attempts
            counts.set_test_reruns = lambda _nodeid, _reruns: None
            counts.get_suite_reruns = shared.get_suite_reruns
            counts.try_increment_suite_reruns = shared.try_increment_suite_reruns

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        if not hasattr(item, "execution_count"):
            return
        marker = item.get_closest_marker("flaky")
        refused = marker is not None and marker.kwargs.get("condition", True) is False
        reruns = 0 if refused else self._module.get_reruns_count(item)
        only, never = (self._patterns(item, name) for name in ("only_rerun", "rerun_except"))
        self._worker.send(RerunPolicy(reruns, only, never, str(self._worker.run_folder)))

    def _patterns(self, item: pytest.Item, name: str) -> list[str]:
        given = self._module._get_rerun_filter_regex(item, name) or []
        # A kill raises no exception, so an exception class becomes a pattern that never matches.
        return [pattern if isinstance(pattern, str) else "(?!)" for pattern in given]

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(
        self, item: Any, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if call.when == "teardown" and hasattr(item, "execution_count"):
            backoff = getattr(self._module, "get_reruns_delay_backoff_factor", lambda _: 1)(item)
            if delay := self._module.get_reruns_delay(item):
                self._worker.allow_pause(delay * backoff ** min(item.execution_count - 1, 50))
        return report

    def pytest_warden_terminating(self, item: Any) -> None:
        if hasattr(item, "execution_count"):
            item.execution_count = _NO_MORE_RERUNS
