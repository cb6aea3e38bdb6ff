"""``coverage run -m pytest``: what the workers measure ends up in the launcher's own data.

Each worker writes to a file in the run's folder after each test, so that a kill loses no finished
test's data. The controller adds that file to its measurement when the worker has gone.
"""

from __future__ import annotations

import atexit
import glob
import pickle
import sys
from typing import TYPE_CHECKING, Any, NamedTuple

import pytest

from pytest_warden import _native
from pytest_warden.protocol.codec import Message, message
from pytest_warden.worker.context import WorkerContext

if TYPE_CHECKING:
    from pytest_warden.controller.nodes import Node


@message("coverage file")
class DataFile(NamedTuple):
    """The common prefix of the paths of a worker's data files."""

    path: str


def running() -> Any:
    """The measurement in progress. Before the conftests load, only ``coverage run`` has one."""
    kind = getattr(sys.modules.get("coverage"), "Coverage", None)
    return kind and kind.current()


def settings_of(measurement: Any) -> bytes | None:
    """The pickled settings for a spawned worker, which inherits no measurement."""
    return pickle.dumps(measurement.config) if measurement else None


def _expect_no_data(measurement: Any) -> None:
    """One process's share of the run may well reach none of the measured code."""
    measurement._warn_no_data = measurement._warn_unimported_source = False
    measurement._warn_preimported_source = False


class Controller:
    """Merges each worker's files into the launcher's measurement."""

    def __init__(self, measurement: Any) -> None:
        self._measurement = measurement
        self._files: dict[Node, str] = {}
        measurement._warn_unimported_source = False

    def pytest_warden_on_cluster(self) -> None:
        raise pytest.UsageError(
            "coverage run cannot measure the workers of a cluster: use pytest-cov's --cov instead"
        )

    def pytest_warden_message(self, node: Node, message: Message) -> None:
        if isinstance(message, DataFile):
            self._files[node] = message.path

    def pytest_testnodedown(self, node: Node) -> None:
        if node not in self._files:
            return
        own = self._measurement._data
        for path in glob.glob(f"{glob.escape(self._files.pop(node))}.*"):
            # A journal is left by a write that a kill cut short. SQLite applies it by itself.
            if not path.endswith("-journal"):
                data = type(own)(path)
                data.read()
                own.update(data)


class Worker:
    """Points the measurement at a file of this worker's. Created before the conftests load."""

    def __init__(self, worker: WorkerContext, settings: bytes) -> None:
        self._worker = worker
        self._measurement = running() or _start(settings)
        self._file = ""
        self._has_listed_files = False
        _expect_no_data(self._measurement)
        self._use_own_file()
        atexit.register(self._save_all)

    def _use_own_file(self) -> bool:
        """Returns whether the file has changed, as it does in a fork of the template."""
        worker, measurement = self._worker, self._measurement
        file = str(_native.worker_file(worker.run_folder, worker.number, "coverage"))
        if file == self._file:
            return False
        self._file = file
        # With a suffix, a test's own forks get files of their own.
        measurement._data = type(measurement._data)(file, suffix=True)
        measurement._collector.use_data(measurement._data, measurement.config.context)
        return True

    def pytest_sessionstart(self) -> None:
        self._worker.send(DataFile(self._file))

    def pytest_warden_between_tests(self) -> None:
        if self._use_own_file():
            self._worker.send(DataFile(self._file))
        if self._has_listed_files:
            self._measurement._collector.flush_data()
        else:
            self._save_all()

    def _save_all(self) -> None:
        """Also lists the files that were never imported, which is too slow for every test."""
        self._has_listed_files = True
        self._measurement.get_data()

    def pytest_warden_fork_obstacle(self) -> str | None:
        if "fork" in getattr(self._measurement.config, "patch", ()):
            return "coverage is configured with patch = fork"
        return None


def _start(settings: bytes) -> Any:
    import coverage

    measurement = coverage.Coverage(config_file=False)
    measurement.config = pickle.loads(settings)
    measurement.start()
    return measurement
