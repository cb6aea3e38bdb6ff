"""pytest-testmon: the only worker's replacement selects the tests that the first worker did.

By then the plugin may have saved results, and would take those tests for unaffected.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import pytest

from pytest_warden import single
from pytest_warden.compat import handover

if TYPE_CHECKING:
    from pytest_warden.worker.session import Worker as WorkerSession

_SELECTION = ("deselected_files", "deselected_tests", "unlisted_files", "to_run", "checked_files")


class Worker:
    """With several workers, the plugin shares its selection through xdist's hooks."""

    _worker: WorkerSession

    def __init__(self, config: pytest.Config) -> None:
        self._config = config

    def pytest_warden_worker_configure(self, worker: WorkerSession) -> None:
        self._worker = worker

    def pytest_sessionstart(self) -> None:
        if (selector := self._config.pluginmanager.get_plugin("TestmonSelect")) is None:
            return
        state = vars(selector)
        for selection in handover.kept(self._worker, "testmon"):
            state.update(selection)
        if single.is_first_worker(self._config):
            selection = {name: state[name] for name in _SELECTION if name in state}
            handover.keep(self._worker, "testmon", selection)
