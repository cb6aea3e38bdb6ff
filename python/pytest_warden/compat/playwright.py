"""pytest-playwright: its output folder is emptied once, not by each worker as it starts."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from pytest_warden.coordination import run_once

if TYPE_CHECKING:
    from pytest_warden.worker.session import Worker as WorkerSession


class Worker:
    _folder: Path

    def __init__(self, config: pytest.Config) -> None:
        pass

    @pytest.hookimpl(tryfirst=True)
    def pytest_fixture_setup(self, fixturedef: Any) -> None:
        if fixturedef.argname == "delete_output_dir" and "playwright" in fixturedef.func.__module__:
            delete = fixturedef.func
            fixturedef.func = lambda **fixtures: run_once(
                "playwright", self._folder, lambda: delete(**fixtures)
            )

    def pytest_warden_worker_configure(self, worker: WorkerSession) -> None:
        self._folder = worker.link.folder
