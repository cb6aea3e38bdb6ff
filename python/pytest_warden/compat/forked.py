"""pytest-forked: a test's phases pass in a child process, which cannot start the worker's clock."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from pytest_warden.worker.session import Worker as WorkerSession


class Worker:
    """Counts the whole life of the child as the test's call."""

    def __init__(self, config: pytest.Config) -> None:
        pass

    def pytest_warden_worker_configure(self, config: pytest.Config, worker: WorkerSession) -> None:
        module = sys.modules["pytest_forked"]
        run_in_child = module.forked_run_report

        def run_as_call(item: pytest.Item) -> Any:
            worker.link.enter("call")
            worker.loop.deadline.before_call()
            reports = run_in_child(item)
            worker.loop.deadline.before_teardown()
            return reports

        patch = pytest.MonkeyPatch()
        config.add_cleanup(patch.undo)
        patch.setattr(module, "forked_run_report", run_as_call)
