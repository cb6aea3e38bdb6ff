"""syrupy: killing a worker must not lose snapshots that are in use, or that it has updated."""

from __future__ import annotations

from collections.abc import Generator
from typing import Any

import pytest

from pytest_warden.runtime import single
from pytest_warden.worker.context import WorkerContext


def _keep_unused(config: Any) -> None:
    """After a kill, a snapshot that seems unused may belong to a test that was cut short."""
    config.option.disable_unused_snapshots = True
    # Older releases lack that option.
    config._syrupy.remove_unused_snapshots = lambda **_: None


class Controller:
    """With several workers, the controller's syrupy deletes the unused snapshots."""

    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._workers = 0

    def pytest_testnodedown(self, error: object) -> None:
        self._workers += 1
        if error and not single.is_single(self._config):
            _keep_unused(self._config)

    @pytest.hookimpl(wrapper=True)
    def pytest_sessionfinish(self) -> Generator[None]:
        # syrupy deletes unused snapshots only if this many workers have reported what they used.
        self._config.option.numprocesses = max(self._workers, 1)
        return (yield)


class Worker:
    """Protects snapshots in the only worker, where syrupy itself deletes the unused ones."""

    def __init__(self, worker: WorkerContext) -> None:
        self._config = worker.config

    def pytest_warden_worker_configure(self, config: pytest.Config) -> None:
        if config.getoption("update_snapshots", False):
            config.pluginmanager.register(_Writer(config))

    def pytest_collection_finish(self) -> None:
        if single.is_single(self._config) and not single.is_first_worker(self._config):
            _keep_unused(self._config)

    def pytest_warden_terminating(self) -> None:
        if single.is_single(self._config):
            _keep_unused(self._config)


class _Writer:
    """Writes each test's snapshots at once, instead of at the session's end."""

    def __init__(self, config: Any) -> None:
        self._config = config

    def pytest_warden_between_tests(self) -> None:
        self._config._syrupy.flush_snapshot_write_queue()
