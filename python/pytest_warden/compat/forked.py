"""pytest-forked runs a test's phases in a child process, which cannot start the worker's clock."""

from __future__ import annotations

import sys

import pytest

from pytest_warden.worker.context import WorkerContext


class Worker:
    """Counts the whole life of the child as the test's call."""

    def __init__(self, worker: WorkerContext) -> None:
        self._worker = worker

    def pytest_warden_worker_configure(self, config: pytest.Config) -> None:
        module = sys.modules["pytest_forked"]
        run_in_child = module.forked_run_report

        def run_as_call(item: pytest.Item) -> object:
            with self._worker.counted_as_call():
                return run_in_child(item)

        patch = pytest.MonkeyPatch()
        config.add_cleanup(patch.undo)
        patch.setattr(module, "forked_run_report", run_as_call)
