"""Recording a run, or else replaying one."""

from __future__ import annotations

from pytest_warden.config.values import Sources
from pytest_warden.controller.context import ControllerContext


def pytest_warden_adjust_options(given: Sources) -> None:
    manager, request = given.config.pluginmanager, given.flag("--warden-replay")[1]
    if request and not manager.has_plugin("warden-replaying"):
        from pytest_warden.features.replay.replaying import Replaying

        manager.register(Replaying(str(request)), "warden-replaying")
    if request:
        manager.get_plugin("warden-replaying").adjust(given)  # type: ignore[union-attr]


def pytest_warden_controller_start(controller: ControllerContext) -> None:
    if not controller.config.option.warden_replay:
        from pytest_warden.features.replay.recording import Recording

        controller.config.pluginmanager.register(Recording(controller))
