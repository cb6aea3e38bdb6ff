"""Registering what the debugging flags ask for. The rest is never imported."""

from __future__ import annotations

import os

import pytest

from pytest_warden.config import debuggers
from pytest_warden.config.settings import Needs
from pytest_warden.config.values import SWITCH, Sources, first
from pytest_warden.controller.context import ControllerContext
from pytest_warden.features.debug import settings
from pytest_warden.features.debug.messages import DebugSetup
from pytest_warden.pytest_api import hooks
from pytest_warden.worker.context import WorkerContext


def pytest_warden_adjust_options(given: Sources) -> None:
    if first(SWITCH, *given.own("debug-from-start")):
        debuggers.make_room_for_tracer(given.options)


def pytest_warden_needs(given: Sources) -> Needs:
    chosen = settings.read(given)
    return Needs(
        supervision=chosen.editor or chosen.snapshots is not None,
        # The editor attaches to one worker at a time.
        one_worker=chosen.from_start,
        # debugpy's threads would not survive a fork.
        spawn=chosen.from_start,
    )


@pytest.hookimpl(trylast=True)
def pytest_warden_controller_start(controller: ControllerContext) -> None:
    """This hook runs last, because another feature may register a plugin that wants snapshots."""
    config, key = controller.config, None
    chosen = settings.read(Sources(config, config.option))
    takes_snapshots = bool(
        chosen.snapshots or hooks.implementations(config, "pytest_warden_snapshot")
    )
    if takes_snapshots:
        from pytest_warden.features.debug.snapshot_writer import SnapshotWriter

        config.pluginmanager.register(SnapshotWriter(config, chosen.snapshots))
    if chosen.agent:
        from pytest_warden.features.debug.masked_output import MaskedOutput

        config.pluginmanager.register(MaskedOutput())
    if chosen.editor:
        from pytest_warden.features.debug.relay import Relay

        relay = Relay(controller.engine, chosen, controller.say)
        config.pluginmanager.register(relay)
        key = relay.key
    setup = DebugSetup(takes_snapshots, key, chosen.from_start, chosen.hold, chosen.agent)
    controller.send_to_workers(setup)


def pytest_warden_worker_ready(worker: WorkerContext) -> None:
    from pytest_warden.features.debug.remote_pdb import RemotePdb

    (setup,), register = worker.received(DebugSetup), worker.config.pluginmanager.register
    if not worker.is_on_cluster:
        register(RemotePdb(worker, setup.hold))
    if setup.relay:
        from pytest_warden.features.debug.editor import EditorHold

        register(EditorHold(worker, setup.relay, setup.from_start))
    if setup.agent:
        from pytest_warden.features.debug.agent import Agent

        # A pytest run inside a test is not the one being debugged.
        os.environ.pop(settings.AGENT, None)
        register(Agent(worker, setup.agent, setup.hold))
    if setup.takes_snapshots:
        from pytest_warden.features.debug.snapshot import SnapshotPlugin

        register(SnapshotPlugin(worker))
