"""A worker's first moments, before any of the user's code runs."""

from __future__ import annotations

import dataclasses
import importlib.util
import io
import os
import random
import sys
from typing import TYPE_CHECKING

import pytest

from pytest_warden import _native
from pytest_warden.protocol import codec, wire
from pytest_warden.protocol.inputs import Invocation, NodeInfo
from pytest_warden.protocol.messages import UsageHalt
from pytest_warden.runtime import errors
from pytest_warden.worker.conftest_barrier import ConftestBarrier
from pytest_warden.worker.evidence import Stacks
from pytest_warden.worker.interrupts import Interrupts

if TYPE_CHECKING:
    from pytest_warden.worker.template import Candidate


@dataclasses.dataclass
class WorkerBootstrap:
    """What a worker has before pytest loads the project."""

    link: _native.Link
    invocation: Invocation
    stacks: Stacks
    interrupts: Interrupts
    barrier: ConftestBarrier
    # None for a worker that will not be asked for a fingerprint.
    candidate: Candidate | None
    random_state: tuple[object, ...]
    # A fork of a program that called pytest.main(), whose clean-up is not the worker's to run.
    is_launched: bool


_spawned: list[WorkerBootstrap] = []


def take_spawned() -> WorkerBootstrap | None:
    """Gives it only once, so that a pytest run inside a test is not taken for the worker."""
    return _spawned.pop() if _spawned else None


def begin(link: _native.Link, invocation: Invocation, is_launched: bool = False) -> WorkerBootstrap:
    os.environ.update(invocation.identity)
    if not invocation.is_single:
        os.environ["PYTEST_XDIST_WORKER"] = link.name
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(line_buffering=True)
    try:
        with errors.explained("create a worker's files"):
            stacks = Stacks(link)
    except errors.WardenError as error:
        link.stop_run()
        link.forward(codec.encode(UsageHalt([str(error)])))
        link.flush()
        _native.exit_now(1)
    candidate = None
    if link.may_be_fingerprinted:
        from pytest_warden.worker.template import Candidate

        candidate = Candidate(link, invocation.rootdir)
    if invocation.node:
        wire.paths = NodeInfo(*invocation.node).paths
    return WorkerBootstrap(
        link=link,
        invocation=invocation,
        stacks=stacks,
        interrupts=Interrupts(link, stacks),
        barrier=ConftestBarrier(link),
        candidate=candidate,
        random_state=random.getstate(),
        is_launched=is_launched,
    )


def main(encoded: bytes, address: str) -> None:
    """The start of a spawned worker."""
    link, invocation = _native.Link(address), codec.decode_as(Invocation, encoded)
    sys.argv, sys.orig_argv = invocation.argv, invocation.orig_argv
    if invocation.is_seed_ours:
        del os.environ["PYTHONHASHSEED"]
    if invocation.main:
        _present_main_as(*invocation.main)
    _spawned.append(begin(link, invocation))
    sys.exit(pytest.main(invocation.args, list(invocation.plugins)))


def _present_main_as(file: str | None, module: str | None) -> None:
    """click, argparse and multiprocessing learn from ``__main__`` how the program was started."""
    main = sys.modules["__main__"]
    if module and (spec := importlib.util.find_spec(module)):
        vars(main).update(__spec__=spec, __package__=spec.parent, __file__=spec.origin)
    elif file and os.path.isfile(file):
        main.__file__ = file
