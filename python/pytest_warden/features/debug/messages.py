"""What the two sides of the debugging features send each other."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

from pytest_warden.protocol.codec import message

if TYPE_CHECKING:
    from pytest_warden.features.debug.schema import Capture


@message("debug setup")
class DebugSetup(NamedTuple):
    """From the controller: what each worker is to do."""

    takes_snapshots: bool
    # The key to the relay, if an editor may attach.
    relay: str | None
    from_start: bool
    hold: float
    # The MCP server's JSON, if that server has started the run.
    agent: str | None


@message("debug held")
class Held(NamedTuple):
    """The worker waits for an editor."""

    title: str


@message("debug attached")
class Attached(NamedTuple):
    """An editor has attached to the worker."""


@message("debug released")
class Released(NamedTuple):
    """The worker no longer waits for an editor, and has none."""


@message("debug debugpy failed")
class DebugpyFailed(NamedTuple):
    """The worker could not start debugpy."""

    error: str


@message("debug snapshot")
class SnapshotParts(NamedTuple):
    """The frames and exceptions of a failure, ahead of its report."""

    # A phase, "hung", or "collect" and a node id.
    when: str
    parts: Capture
