"""A worker's first moments, before any of the user's code runs."""

from __future__ import annotations

import dataclasses
import importlib.util
import io
import os
import random
import sys
from typing import TYPE_CHECKING, Any

import pytest

from pytest_warden import _native, wire
from pytest_warden.worker.evidence import Stacks
from pytest_warden.worker.interrupts import Interrupts
from pytest_warden.worker.turn import Turn

if TYPE_CHECKING:
    from pytest_warden.forking.template import Candidate


@dataclasses.dataclass
class Arrival:
    """What a worker has before pytest loads the project."""

    link: _native.Link
    stacks: Stacks
    interrupts: Interrupts
    turn: Turn
    candidate: Candidate | None
    random_state: tuple[Any, ...]
    # The run has one worker at a time, which plugins take for a plain pytest.
    is_single: bool
    # A fork of a program that called pytest.main(), whose clean-up is not the worker's to run.
    embedded: bool
    # On a cluster: what differs here from the controller's machine.
    node: dict[str, Any] | None
    # The settings of a `coverage run` that has started pytest.
    coverage: bytes | None


_spawned: list[Arrival] = []


def take_arrival() -> Arrival | None:
    """Only once, so that a pytest run inside a test is not taken for the worker."""
    return _spawned.pop() if _spawned else None


def arrive(link: _native.Link, invocation: dict[str, Any], embedded: bool = False) -> Arrival:
    is_single = invocation["is_single"]
    os.environ.update(invocation["identity"])
    if not is_single:
        os.environ["PYTEST_XDIST_WORKER"] = link.name
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(line_buffering=True)
    stacks = Stacks(link)
    candidate = None
    if link.may_be_fingerprinted:
        from pytest_warden.forking.template import Candidate

        candidate = Candidate(link, invocation["rootdir"])
    if node := invocation.get("node"):
        wire.paths = node["paths"]
    return Arrival(
        link=link,
        stacks=stacks,
        interrupts=Interrupts(link, stacks),
        turn=Turn(link),
        candidate=candidate,
        random_state=random.getstate(),
        is_single=is_single,
        embedded=embedded,
        node=node,
        coverage=invocation["coverage"],
    )


def main(invocation: dict[str, Any], address: str) -> None:
    """The start of a spawned worker."""
    link = _native.Link(address)
    sys.argv, sys.orig_argv = invocation["argv"], invocation["orig_argv"]
    if invocation["seed_is_ours"]:
        del os.environ["PYTHONHASHSEED"]
    if program := invocation["program"]:
        _present_main_as(*program)
    _spawned.append(arrive(link, invocation))
    sys.exit(pytest.main(invocation["args"], invocation["plugins"]))


def _present_main_as(file: str | None, module: str | None) -> None:
    """click, argparse and multiprocessing learn from ``__main__`` how the program was started."""
    main = sys.modules["__main__"]
    if module and (spec := importlib.util.find_spec(module)):
        vars(main).update(__spec__=spec, __package__=spec.parent, __file__=spec.origin)
    elif file and os.path.isfile(file):
        main.__file__ = file
