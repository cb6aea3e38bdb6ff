"""In a worker: the tests that the host asked for, with earlier failures and saved files first."""

from __future__ import annotations

from collections.abc import Generator
from pathlib import Path

import pytest

from pytest_warden.features.watch.request import Run
from pytest_warden.worker.context import WorkerContext


class Selection:
    """Narrows and sorts the collected tests as the host's request says."""

    def __init__(self, worker: WorkerContext, run: Run) -> None:
        self._worker, config = worker, worker.config
        self._ids, self._file = set(run["selection"]["ids"]), run["selection"]["file"]
        names = {nodeid.partition("::")[0] for nodeid in self._ids or filter(None, [self._file])}
        self._paths = {config.rootpath / name for name in names}
        self._failed, self._saved = set(run["failed"]), set(map(Path, run["saved"]))

    def pytest_ignore_collect(self, collection_path: Path) -> bool | None:
        """Skips other files, so that rerunning one test does not import every module."""
        is_other = bool(self._paths) and collection_path not in self._paths
        # An id does not give the path of a test outside the rootdir.
        if is_other and collection_path.is_file() and all(map(Path.exists, self._paths)):
            return collection_path.name != "__init__.py" or None
        return None

    def _is_wanted(self, nodeid: str) -> bool:
        return nodeid in self._ids or nodeid.partition("::")[0] == self._file

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(
        self, config: pytest.Config, items: list[pytest.Item]
    ) -> Generator[None]:
        result = yield
        if self._paths:
            config.hook.pytest_deselected(items=[i for i in items if not self._is_wanted(i.nodeid)])
            items[:] = [item for item in items if self._is_wanted(item.nodeid)]
        if self._failed or self._saved:
            items.sort(key=lambda i: (i.nodeid not in self._failed, i.path not in self._saved))
            first = {i.nodeid for i in items if i.nodeid in self._failed or i.path in self._saved}
            if first:
                self._worker.put_first(first.__contains__)
        return result
