"""A worker's first moments, before any of the user's code runs."""

from __future__ import annotations

import dataclasses
import gc
import io
import os
import sys
from typing import Any

import pytest

from pytest_warden import _native, wire
from pytest_warden.worker.evidence import Stacks
from pytest_warden.worker.hazards import Watch
from pytest_warden.worker.interrupts import Interrupts
from pytest_warden.worker.template import Seeding
from pytest_warden.worker.turn import Turn

# Nearly all that imports and collection allocate stays alive, so collecting it is wasted.
LOADING_THRESHOLD = 5_000_000


@dataclasses.dataclass
class Arrival:
    link: _native.Link
    stacks: Stacks
    interrupts: Interrupts
    turn: Turn
    seeding: Seeding
    watch: Watch | None
    gc_threshold: tuple[int, int, int]
    # A fork of a program that called pytest.main(), whose clean-up is not the worker's to run.
    embedded: bool
    # On a cluster: what differs here from the controller's machine.
    node: dict[str, Any] | None


_spawned: list[Arrival] = []


def take_arrival() -> Arrival | None:
    """Only once, so that a pytest run inside a test is not taken for the worker."""
    return _spawned.pop() if _spawned else None


def arrive(link: _native.Link, invocation: dict[str, Any], embedded: bool = False) -> Arrival:
    os.environ.update(invocation["identity"], PYTEST_XDIST_WORKER=f"gw{link.number}")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(line_buffering=True)
    stacks = Stacks(link)
    threshold = gc.get_threshold()
    gc.set_threshold(LOADING_THRESHOLD)
    seeding = Seeding()
    watch = Watch(link, invocation["rootdir"], seeding) if link.role.startswith("watch") else None
    interrupts = Interrupts(link, stacks)
    if node := invocation.get("node"):
        wire.paths = node["paths"]
    return Arrival(link, stacks, interrupts, Turn(link), seeding, watch, threshold, embedded, node)


def main(invocation: dict[str, Any], address: str) -> None:
    """The start of a spawned worker."""
    link = _native.Link(address)
    sys.argv = invocation["argv"]
    if invocation["seed_is_ours"]:
        del os.environ["PYTHONHASHSEED"]
    _spawned.append(arrive(link, invocation))
    sys.exit(pytest.main(invocation["args"], invocation["plugins"]))
