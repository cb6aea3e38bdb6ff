"""pytest-cov: each worker's data is on disk after each test, so that a kill loses none of it."""

from __future__ import annotations

import collections
import os
import socket
from collections.abc import Callable
from typing import Any

import pytest

from pytest_warden.pytest_api import hooks
from pytest_warden.runtime import single
from pytest_warden.worker.context import WorkerContext


def _cov_controller(config: pytest.Config) -> Any:
    return getattr(config.pluginmanager.get_plugin("_cov"), "cov_controller", None)


class Controller:
    """Makes pytest-cov combine the workers' data, including that of killed workers."""

    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._has_added_unimported = self._is_on_cluster = False
        # With -n 0, pytest-cov started in plain mode before a timeout marker required a worker.
        if (cov_controller := _cov_controller(config)) and not hasattr(
            cov_controller, "configure_node"
        ):
            from pytest_cov.engine import DistMaster

            cov_controller.__class__ = DistMaster
            cov_controller.cov._warn_no_data = cov_controller.cov._warn_unimported_source = False

    def pytest_warden_on_cluster(self) -> str | None:
        if cov_controller := _cov_controller(self._config):
            from pytest_warden.compat.cov_nodes import Receiver

            self._is_on_cluster = True
            data_file: str = cov_controller.combining_cov.config.data_file
            self._config.pluginmanager.register(Receiver(data_file))
            return os.path.abspath(data_file)
        return None

    @pytest.hookimpl(trylast=True)
    def pytest_testnodedown(self) -> None:
        cov_controller = _cov_controller(self._config)
        if cov_controller and (cov_controller.failed_workers or self._is_on_cluster):
            cov_controller.failed_workers.clear()
            if not self._has_added_unimported:
                self._add_unimported_files()

    def _add_unimported_files(self) -> None:
        """A worker normally adds these files as it finishes, but perhaps no worker will finish."""
        self._has_added_unimported = True
        cov = _cov_controller(self._config).cov
        (cov._data.add_arcs if cov.config.branch else cov._data.add_lines)({})
        cov._post_save_work()


class Worker:
    """Sets up pytest-cov's measurement in a worker."""

    def __init__(self, worker: WorkerContext) -> None:
        self._worker, self._config = worker, worker.config
        # Otherwise pytest-cov would begin by erasing what the other workers have saved.
        if not single.is_first_worker(worker.config):
            worker.config.known_args_namespace.cov_append = True
        self._follow: Callable[[Any], None] = lambda _data: None

    def pytest_warden_worker_configure(self) -> None:
        worker = self._worker
        if worker.is_on_cluster and _cov_controller(self._config):
            from pytest_warden.compat.cov_nodes import Sender

            sender = Sender(worker)
            self._config.pluginmanager.register(sender)
            self._follow = sender.follow
            # If pytest-cov saw that the controller is on another machine, it would combine and
            # remove the other workers' files.
            here = {"cov_master_host": socket.gethostname(), "cov_master_topdir": os.getcwd()}
            vars(worker.config)["workerinput"].update(here)

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionstart(self) -> None:
        if early := _cov_controller(self._config):
            # In an xdist worker, pytest-cov starts a second measurement and never saves the first.
            if not single.is_single(self._config):
                early.cov.stop()
                self._follow(early.cov._data)
                early.cov._collector.flush_data()
            self._config.pluginmanager.register(_Flusher(self._config, self._follow))

    def pytest_warden_terminating(self) -> None:
        """Leaves the report to the only worker's replacement, which has all the data."""
        plugin = self._config.pluginmanager.get_plugin("_cov")
        if plugin and self._worker.is_single and not self._worker.is_run_stopped():
            plugin.options.cov_report, plugin.options.cov_fail_under = {}, None
            hooks.remove(self._config, plugin, ["pytest_terminal_summary"])

    def pytest_warden_fork_obstacle(self) -> str | None:
        cov_controller = _cov_controller(self._config)
        if cov_controller and "fork" in getattr(cov_controller.cov.config, "patch", ()):
            return "coverage is configured with patch = fork"
        return None


class _Flusher:
    """Writes the measured data to disk between tests."""

    def __init__(self, config: pytest.Config, follow: Callable[[Any], None]) -> None:
        self._config, self._follow = config, follow
        # By context and file: the lines or arcs that are on disk.
        self._written: dict[tuple[str | None, str], set[object]] = collections.defaultdict(set)

    def pytest_warden_between_tests(self) -> None:
        cov = _cov_controller(self._config).cov
        # One worker's share of the tests may well reach none of the measured code.
        cov._warn_no_data = cov._warn_unimported_source = False
        self._follow(cov._data)
        # Most of what a test has run was run before, and writing it again would change nothing.
        context = cov._data._current_context
        measured = [(file, lines) for file, lines in cov._collector.data.copy().items() if lines]
        for file, lines in measured:
            written = self._written[context, file]
            lines -= lines & written
            written |= lines
        if any(lines for _, lines in measured):
            # save() takes a hundred times as long: it searches for files that were never imported.
            cov._collector.flush_data()
