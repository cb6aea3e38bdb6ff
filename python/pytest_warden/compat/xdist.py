"""pytest-xdist: warden takes its place, whether or not it is installed."""

from __future__ import annotations

import sys
from typing import Any

import pytest

from pytest_warden.private import hooks


class Hooks:
    """The hooks of xdist that warden calls, or that a conftest may define for it."""

    @pytest.hookspec
    def pytest_xdist_setupnodes(self, config: pytest.Config, specs: Any) -> None: ...

    @pytest.hookspec
    def pytest_xdist_newgateway(self, gateway: Any) -> None: ...

    @pytest.hookspec
    def pytest_configure_node(self, node: Any) -> None: ...

    @pytest.hookspec
    def pytest_testnodeready(self, node: Any) -> None: ...

    @pytest.hookspec
    def pytest_testnodedown(self, node: Any, error: object) -> None: ...

    @pytest.hookspec
    def pytest_xdist_node_collection_finished(self, node: Any, ids: Any) -> None: ...

    @pytest.hookspec(firstresult=True)
    def pytest_xdist_make_scheduler(self, config: pytest.Config, log: Any) -> Any: ...

    @pytest.hookspec(firstresult=True)
    def pytest_xdist_auto_num_workers(self, config: pytest.Config) -> Any: ...

    @pytest.hookspec(firstresult=True)
    def pytest_handlecrashitem(self, crashitem: str, report: Any, sched: Any) -> Any: ...


class _StandIn:
    """Plugins look for this name before they register their hooks for xdist."""


def install(config: pytest.Config) -> None:
    manager = config.pluginmanager
    real = sys.modules.get("xdist.plugin")
    if real and manager.is_registered(real):
        hooks.remove(config, real, ["pytest_cmdline_main", "pytest_xdist_auto_num_workers"])
        return
    manager.add_hookspecs(Hooks)
    hooks.unblock(config, "xdist")
    manager.register(_StandIn(), "xdist")


class Worker:
    def __init__(self, config: pytest.Config) -> None:
        vars(config.known_args_namespace).update(numprocesses=None, dist="no", distload=False)

    def pytest_warden_worker_configure(self, config: pytest.Config) -> None:
        vars(config.option).update(numprocesses=None, maxprocesses=None, dist="no", distload=False)
