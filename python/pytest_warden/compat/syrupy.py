"""syrupy: a killed worker must cost neither live snapshots nor those that it had written."""

from __future__ import annotations

from typing import Any

import pytest


class Controller:
    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._workers = 0

    def pytest_testnodedown(self) -> None:
        self._workers += 1

    @pytest.hookimpl(wrapper=True)
    def pytest_sessionfinish(self) -> Any:
        # It deletes unused snapshots only if this many workers have said what they used.
        self._config.option.numprocesses = max(self._workers, 1)
        return (yield)


class Worker:
    def __init__(self, config: pytest.Config) -> None:
        self._config = config

    def pytest_warden_worker_configure(self, config: pytest.Config) -> None:
        if config.getoption("update_snapshots", False):
            config.pluginmanager.register(_Writer(config))


class _Writer:
    def __init__(self, config: Any) -> None:
        self._config = config

    def pytest_warden_between_tests(self) -> None:
        self._config._syrupy.flush_snapshot_write_queue()
