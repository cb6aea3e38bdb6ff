"""pytest-playwright: its output folder is emptied once, not by each worker as it starts."""

from __future__ import annotations

from typing import Any

import pytest

from pytest_warden.features.run_once.sharing import run_once
from pytest_warden.worker.context import WorkerContext


class Worker:
    """Wraps the fixture that empties the folder in ``run_once``."""

    def __init__(self, worker: WorkerContext) -> None:
        self._worker = worker

    @pytest.hookimpl(tryfirst=True)
    def pytest_fixture_setup(self, fixturedef: Any) -> None:
        if fixturedef.argname == "delete_output_dir" and "playwright" in fixturedef.func.__module__:
            delete = fixturedef.func
            fixturedef.func = lambda **fixtures: run_once(
                "playwright", self._worker.run_folder, lambda: delete(**fixtures)
            )
