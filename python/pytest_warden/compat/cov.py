"""pytest-cov: each worker's data is on disk after each test, so that a kill loses none of it."""

from __future__ import annotations

import os
import socket
from collections.abc import Callable
from typing import Any

import pytest

from pytest_warden.pytest_api import hooks
from pytest_warden.runtime import single
from pytest_warden.worker.context import WorkerContext


def _measurer(config: pytest.Config) -> Any:
    return getattr(config.pluginmanager.get_plugin("_cov"), "cov_controller", None)


class Controller:
    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._has_added = self._is_on_cluster = False
        # With -n 0 it started as in a plain run, before a timeout marker called for a worker.
        if (measurer := _measurer(config)) and not hasattr(measurer, "configure_node"):
            from pytest_cov.engine import DistMaster

            measurer.__class__ = DistMaster
            measurer.cov._warn_no_data = measurer.cov._warn_unimported_source = False

    def pytest_warden_on_cluster(self) -> None:
        if measurer := _measurer(self._config):
            from pytest_warden.compat.cov_nodes import Receiver

            self._is_on_cluster = True
            data_file = measurer.combining_cov.config.data_file
            self._config.pluginmanager.register(Receiver(data_file))

    @pytest.hookimpl(trylast=True)
    def pytest_testnodedown(self) -> None:
        measurer = _measurer(self._config)
        if measurer and (measurer.failed_workers or self._is_on_cluster):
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
    def __init__(self, worker: WorkerContext) -> None:
        self._worker, config = worker, worker.config
        self._config = config
        # Otherwise it would begin by erasing what the other workers have saved.
        if not single.is_first_worker(config):
            config.known_args_namespace.cov_append = True
        self._follow: Callable[[Any], None] = lambda _data: None

    def pytest_warden_worker_configure(self) -> None:
        worker = self._worker
        if worker.is_on_cluster and _measurer(self._config):
            from pytest_warden.compat.cov_nodes import Sender

            sender = Sender(worker)
            self._config.pluginmanager.register(sender)
            self._follow = sender.follow
            # Believing itself elsewhere, it would combine and remove the other workers' files.
            here = {"cov_master_host": socket.gethostname(), "cov_master_topdir": os.getcwd()}
            vars(worker.config)["workerinput"].update(here)

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionstart(self) -> None:
        if early := _measurer(self._config):
            # As xdist's worker it starts a second measurement here, and never saves the first.
            if not single.is_single(self._config):
                early.cov.stop()
                self._follow(early.cov._data)
                early.cov._collector.flush_data()
            self._config.pluginmanager.register(_Flusher(self._config, self._follow))

    def pytest_warden_terminating(self) -> None:
        """The only worker's replacement reports, from all the data."""
        plugin = self._config.pluginmanager.get_plugin("_cov")
        if plugin and self._worker.is_single and not self._worker.is_run_stopped():
            plugin.options.cov_report, plugin.options.cov_fail_under = {}, None
            hooks.remove(self._config, plugin, ["pytest_terminal_summary"])

    def pytest_warden_fork_obstacle(self) -> str | None:
        measurer = _measurer(self._config)
        if measurer and "fork" in getattr(measurer.cov.config, "patch", ()):
            return "coverage is configured with patch = fork"
        return None


class _Flusher:
    def __init__(self, config: pytest.Config, follow: Callable[[Any], None]) -> None:
        self._config, self._follow = config, follow

    def pytest_warden_between_tests(self) -> None:
        cov = _measurer(self._config).cov
        # One worker's share of the tests may well reach none of the measured code.
        cov._warn_no_data = cov._warn_unimported_source = False
        self._follow(cov._data)
        # save() takes a hundred times as long: it searches for files that were never imported.
        cov._collector.flush_data()
