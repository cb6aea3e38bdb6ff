"""The debugging flags, read and checked."""

from __future__ import annotations

import dataclasses
import importlib.util
import os
from pathlib import Path

import pytest

from pytest_warden.config.values import PORT, SECONDS, SWITCH, Sources, first

# Set by the MCP server, to JSON that says where to stop and where to connect.
AGENT = "PYTEST_WARDEN_AGENT"
ONE_RUN = "pytest_warden.features.debug.one_run"
_PORT = 5678
_HOLD = 300.0


@dataclasses.dataclass(frozen=True)
class DebugSettings:
    """What the debugging flags ask for."""

    editor: bool
    from_start: bool
    port: int
    hold: float
    snapshots: Path | None
    agent: str | None


def read(given: Sources) -> DebugSettings:
    from_start = bool(first(SWITCH, *given.own("debug-from-start")))
    editor = from_start or bool(first(SWITCH, *given.own("debug")))
    if editor:
        _need_debugpy("--warden-debug-from-start" if from_start else "--warden-debug")
    port = first(PORT, *given.own("debug-port"))
    hold = first(("a number of seconds above 0", _above_zero), *given.own("debug-hold"))
    return DebugSettings(
        editor=editor,
        from_start=from_start,
        port=_PORT if port is None else port,
        hold=hold or _HOLD,
        snapshots=given.own_path("snapshots"),
        agent=os.environ.get(AGENT),
    )


def _above_zero(text: str) -> float:
    if not (seconds := SECONDS[1](text)):
        raise ValueError(text)
    return min(seconds, 1e6)


def _need_debugpy(flag: str) -> None:
    # debugpy is not imported, so that the workers can still be forked and run at full speed.
    spec = importlib.util.find_spec("debugpy")
    api = Path(spec.origin).with_name("public_api.py") if spec and spec.origin else None
    if not (api and api.exists() and b"trigger_exception_handler" in api.read_bytes()):
        raise pytest.UsageError(f"{flag} needs debugpy: pip install 'debugpy>=1.8.22'")
