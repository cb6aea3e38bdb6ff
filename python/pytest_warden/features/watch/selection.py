"""In a worker: the tests that the host asked for, with failed and affected ones first."""

from __future__ import annotations

import re
from pathlib import Path

import pytest

from pytest_warden.features.watch.deviation import Deviation, NarrowingDetector
from pytest_warden.features.watch.request import Run
from pytest_warden.worker.context import WorkerContext


class Selection:
    """Narrows and sorts the collected tests as the host's request says."""

    def __init__(self, worker: WorkerContext, run: Run) -> None:
        self._worker, self._nodes = worker, set(run["selection"]["nodes"])
        paths = {worker.config.rootpath / node.partition("::")[0] for node in self._nodes}
        # An id does not give the path of a test outside the rootdir.
        self._files = paths if all(map(Path.is_file, paths)) else set()
        self._failed, self._saved = set(run["failed"]), set(map(Path, run["saved"]))
        self._may_reorder = run["selection"]["reason"] == "save"
        self._is_reordered = False
        self._narrowing = NarrowingDetector(worker.config)
        worker.config.pluginmanager.register(self._narrowing)

    def pytest_ignore_collect(self, collection_path: Path) -> bool | None:
        """Skips other files, so that rerunning one test does not import every module."""
        if self._files and collection_path not in self._files and collection_path.is_file():
            return collection_path.name != "__init__.py" or None
        return None

    def _is_wanted(self, nodeid: str) -> bool:
        return any(nodeid[: end.start()] in self._nodes for end in re.finditer("::|/|$", nodeid))

    @pytest.hookimpl(trylast=True)
    def pytest_warden_select(self, config: pytest.Config, items: list[pytest.Item]) -> None:
        if self._nodes:
            config.hook.pytest_deselected(items=[i for i in items if not self._is_wanted(i.nodeid)])
            items[:] = [item for item in items if self._is_wanted(item.nodeid)]
        if self._may_reorder:
            own_order = list(items)
            affected = config.hook.pytest_warden_affected_tests()
            if affected is None:
                affected = {item.nodeid for item in items if item.path in self._saved}
            items.sort(key=lambda i: (i.nodeid not in self._failed, i.nodeid not in affected))
            self._is_reordered = items != own_order
            if first := (self._failed | affected) & {item.nodeid for item in items}:
                self._worker.put_first(first.__contains__)

    def pytest_collection_finish(self) -> None:
        deviation = Deviation(self._is_reordered, self._narrowing.is_narrowed())
        if any(deviation):
            self._worker.send(deviation)
