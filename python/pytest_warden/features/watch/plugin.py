"""Becoming the host, or taking part in a run that a host has started."""

from __future__ import annotations

import os

from pytest_warden.config.settings import Needs, Settings
from pytest_warden.config.values import Sources
from pytest_warden.controller.context import ControllerContext
from pytest_warden.features.watch import request, selection
from pytest_warden.features.watch import settings as watch_settings
from pytest_warden.runtime import accesses
from pytest_warden.worker.context import WorkerContext


def pytest_warden_needs(given: Sources) -> Needs | None:
    if watch_settings.read(given) and (host_request := request.current()):
        return Needs(supervision=True, timeline=True, temp_parent=host_request["folder"])
    return None


def pytest_warden_is_watching(given: Sources) -> bool | None:
    return True if watch_settings.read(given) else None


def pytest_warden_before_launch(given: Sources, settings: Settings) -> None:
    if (chosen := watch_settings.read(given)) and not request.current():
        from pytest_warden.features.watch import host

        host.serve(given.config, settings, chosen)


def pytest_warden_controller_start(controller: ControllerContext) -> None:
    config = controller.config
    chosen, host_request = watch_settings.read(Sources(config, config.option)), request.current()
    if chosen and host_request:
        from pytest_warden.features.watch.feed import Feed, PageFeed

        feed = Feed(controller, host_request["key"], host_request["run"])
        config.pluginmanager.register(feed)
        if chosen.page_port is not None:
            config.pluginmanager.register(PageFeed(feed))


def pytest_warden_worker_start(worker: WorkerContext) -> None:
    if host_request := request.current():
        if log := host_request["run"]["access_log"]:
            worker.config.pluginmanager.register(accesses.log_to(log))
        # A pytest run inside a test is not the host's.
        del os.environ[request.VARIABLE]
        worker.config.pluginmanager.register(selection.Selection(worker, host_request["run"]))
