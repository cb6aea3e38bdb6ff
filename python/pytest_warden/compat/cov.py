"""pytest-cov: each worker's data is on disk after each test, so that a kill loses none of it."""

from __future__ import annotations

from typing import Any

import pytest


def _measurer(config: pytest.Config) -> Any:
    return getattr(config.pluginmanager.get_plugin("_cov"), "cov_controller", None)


class Controller:
    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        # With -n 0 it started as in a plain run, before a timeout marker called for a worker.
        if (measurer := _measurer(config)) and not hasattr(measurer, "configure_node"):
            from pytest_cov.engine import DistMaster

            measurer.__class__ = DistMaster

    @pytest.hookimpl(trylast=True)
    def pytest_testnodedown(self) -> None:
        if measurer := _measurer(self._config):
            measurer.failed_workers.clear()

    def pytest_warden_planned(self) -> None:
        """Adds the files that nothing imports, which only a process that measured some would."""
        if measurer := _measurer(self._config):
            measurer.cov._post_save_work()


class Worker:
    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        # Otherwise it would begin by erasing what the other workers have saved.
        config.known_args_namespace.cov_append = True

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionstart(self) -> None:
        """It starts a second measurement here, and would never save the conftests' part."""
        if early := _measurer(self._config):
            early.cov.stop()
            early.cov._collector.flush_data()
            self._config.pluginmanager.register(_Flusher(self._config))

    def pytest_warden_hazard(self) -> str | None:
        measurer = _measurer(self._config)
        if measurer and "fork" in getattr(measurer.cov.config, "patch", ()):
            return "coverage is configured with patch = fork"
        return None


class _Flusher:
    def __init__(self, config: pytest.Config) -> None:
        self._config = config

    def pytest_warden_between_tests(self) -> None:
        # save() takes a hundred times as long: it searches for files that were never imported.
        _measurer(self._config).cov._collector.flush_data()
