"""pytest-timeout: its flags and markers still work, but the engine enforces the deadlines."""

from __future__ import annotations

import sys
from typing import Any

import pytest

from pytest_warden.pytest_api import hooks
from pytest_warden.worker.context import WorkerContext

_TIMING = [
    "pytest_runtest_protocol",
    "pytest_runtest_call",
    "pytest_exception_interact",
    "pytest_report_header",
    "pytest_timeout_set_timer",
    "pytest_timeout_cancel_timer",
]


class Hooks:
    """pytest-timeout's hooks, which a conftest may define even without that plugin."""

    @pytest.hookspec(firstresult=True)
    def pytest_timeout_set_timer(self, item: pytest.Item, settings: Any) -> Any: ...

    @pytest.hookspec(firstresult=True)
    def pytest_timeout_cancel_timer(self, item: pytest.Item) -> Any: ...


def install(config: pytest.Config) -> None:
    if not config.pluginmanager.is_registered(sys.modules.get("pytest_timeout", Hooks)):
        config.pluginmanager.add_hookspecs(Hooks)


class Controller:
    """Removes the hooks in which pytest-timeout runs its own timers."""

    def __init__(self, config: pytest.Config) -> None:
        hooks.remove(config, sys.modules["pytest_timeout"], _TIMING)


class Worker(Controller):
    """Removes the same hooks in a worker."""

    def __init__(self, worker: WorkerContext) -> None:
        super().__init__(worker.config)
