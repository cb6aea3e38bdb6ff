"""pytest-cov: each worker's data is on disk after each test, so that a kill loses none of it."""

from __future__ import annotations

from typing import Any

import pytest


def _measurer(config: pytest.Config) -> Any:
    return getattr(config.pluginmanager.get_plugin("_cov"), "cov_controller", None)


class Controller:
    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._has_added = False
        # With -n 0 it started as in a plain run, before a timeout marker called for a worker.
        if (measurer := _measurer(config)) and not hasattr(measurer, "configure_node"):
            from pytest_cov.engine import DistMaster

            measurer.__class__ = DistMaster
            measurer.cov._warn_no_data = measurer.cov._warn_unimported_source = False

    @pytest.hookimpl(trylast=True)
    def pytest_testnodedown(self) -> None:
        measurer = _measurer(self._config)
        if measurer and measurer.failed_workers:
            measurer.failed_workers.clear()
            if not self._has_added:
                self._add_unimported_files()

    def _add_unimported_files(self) -> None:
        """A worker does this as it finishes, and now perhaps none will."""
        self._has_added = True
        cov = _measurer(self._config).cov
        (cov._data.add_arcs if cov.config.branch else cov._data.add_lines)({})
        cov._post_save_work()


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
        cov = _measurer(self._config).cov
        # One worker's share of the tests may well reach none of the measured code.
        cov._warn_no_data = cov._warn_unimported_source = False
        # save() takes a hundred times as long: it searches for files that were never imported.
        cov._collector.flush_data()
