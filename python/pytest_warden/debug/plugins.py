"""Registering what the debugging flags ask for. The rest is never imported."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import pytest

from pytest_warden.debug import wishes

if TYPE_CHECKING:
    from pytest_warden._native import Engine
    from pytest_warden.settings import Settings
    from pytest_warden.worker.session import Worker


def in_controller(
    config: pytest.Config, engine: Engine, settings: Settings, say: Callable[..., None]
) -> dict[str, Any]:
    """Returns what the workers need to know."""
    wished, key = settings.debug, None
    if settings.takes_snapshots:
        from pytest_warden.debug.album import Album

        config.pluginmanager.register(Album(config, wished.snapshots))
    if wished.editor:
        from pytest_warden.debug.relay import Relay

        relay = Relay(engine, wished, say)
        config.pluginmanager.register(relay)
        key = relay.key
    return {
        "snapshots": settings.takes_snapshots,
        "relay": key,
        "from_start": wished.from_start,
        "hold": wished.hold,
        "agent": wished.agent,
    }


def in_worker(worker: Worker) -> None:
    from pytest_warden.debug.borrowing import Borrower

    given, register = worker.input["debug"], worker.config.pluginmanager.register
    if not worker.node:
        register(Borrower(worker))
    if given["relay"]:
        from pytest_warden.debug.editor import Holder

        register(Holder(worker))
    if given["agent"]:
        from pytest_warden.debug.agent import Agent

        # A pytest run inside a test is not the one being debugged.
        os.environ.pop(wishes.AGENT, None)
        register(Agent(worker))
    if given["snapshots"]:
        from pytest_warden.debug.snapshot import Photographer

        register(Photographer(worker))
