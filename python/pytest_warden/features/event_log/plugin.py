"""Subscribing a file to the run's events."""

from __future__ import annotations

import contextlib
import sys
from pathlib import Path

import pytest

from pytest_warden import _native
from pytest_warden.config.settings import Needs
from pytest_warden.config.values import Sources
from pytest_warden.controller.context import ControllerContext


def pytest_warden_needs(given: Sources) -> Needs:
    return Needs(supervision=given.own_path("events") is not None)


def pytest_warden_before_launch(given: Sources) -> None:
    """Removes an earlier run's log, which would pass for this run's if this one cannot start."""
    if (path := given.own_path("events")) and path.is_file():
        # If the file cannot be removed, the attempt to write it says why.
        with contextlib.suppress(OSError):
            path.unlink()


def pytest_warden_controller_start(controller: ControllerContext) -> None:
    config = controller.config
    if path := Sources(config, config.option).own_path("events"):
        config.pluginmanager.register(_EventLog(controller.engine, path))


class _EventLog:
    """Has the engine write the events, and adds a last line with pytest's exit code."""

    def __init__(self, engine: _native.Engine, path: Path) -> None:
        self._path = path
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            self._writer = _native.EventLogWriter(engine, path)
        except OSError as error:
            raise pytest.UsageError(f"--warden-events: cannot write {path}: {error}") from None

    def pytest_warden_exiting(self, exit_code: int) -> None:
        if error := self._writer.finish(exit_code):
            print(f"warden: warning: {self._path} is incomplete: {error}", file=sys.stderr)
