"""pytest-testmon: the only worker's replacement selects the tests that the first worker did.

By then the plugin may have saved results, and would take those tests for unaffected.
"""

from __future__ import annotations

from typing import NamedTuple

from pytest_warden.protocol.codec import message
from pytest_warden.runtime import single
from pytest_warden.worker.context import WorkerContext

_SELECTION = ("deselected_files", "deselected_tests", "unlisted_files", "to_run", "checked_files")


@message("testmon")
class Selection(NamedTuple):
    """The attributes in which the first worker's plugin holds its selection."""

    attributes: dict[str, object]


class Worker:
    """Saves the selection for a replacement. Several workers share it through xdist's hooks."""

    def __init__(self, worker: WorkerContext) -> None:
        self._worker, self._config = worker, worker.config

    def pytest_sessionstart(self) -> None:
        if (selector := self._config.pluginmanager.get_plugin("TestmonSelect")) is None:
            return
        state = vars(selector)
        for earlier in self._worker.received(Selection):
            state.update(earlier.attributes)
        if single.is_first_worker(self._config):
            selection = {name: state[name] for name in _SELECTION if name in state}
            self._worker.keep(Selection(selection))
