"""pytest-asyncio-cooperative: its test loop would run the whole suite again in every worker."""

from __future__ import annotations

import pytest

from pytest_warden.pytest_api import hooks
from pytest_warden.worker.context import WorkerContext


class Controller:
    """Removes the plugin's test loop."""

    def __init__(self, config: pytest.Config) -> None:
        plugin = config.pluginmanager.get_plugin("asyncio-cooperative")
        hooks.remove(config, plugin, ["pytest_runtestloop"])


class Worker(Controller):
    """Removes the plugin's test loop, and refuses the tests that need that loop."""

    def __init__(self, worker: WorkerContext) -> None:
        super().__init__(worker.config)

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        for item in session.items:
            if item.get_closest_marker("asyncio_cooperative"):
                raise pytest.UsageError(
                    f"{item.nodeid} needs pytest-asyncio-cooperative to schedule it, and so cannot "
                    "run under --warden; select it with -m asyncio_cooperative in a run without"
                )
