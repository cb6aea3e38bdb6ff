"""What a feature gets of the controller."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple, Protocol

import pytest

from pytest_warden import _native
from pytest_warden.config.settings import Settings
from pytest_warden.protocol.codec import Message
from pytest_warden.protocol.inputs import Invocation


class Say(Protocol):
    """Prints a line among the tests' results. Without ``always``, only in the default output."""

    def __call__(self, text: str, *, always: bool = False, **markup: bool) -> None: ...


class ControllerContext(NamedTuple):
    """The argument of ``pytest_warden_controller_start``."""

    config: pytest.Config
    settings: Settings
    # For native subscribers to the run's events.
    engine: _native.Engine
    # Private to the run, and removed at its end.
    run_folder: Path
    invocation: Invocation
    # Whether the workers are forks of the controller, and so have its hash seed.
    forks_controller: bool
    # The environment in which a new worker starts.
    worker_environ: dict[str, str]
    # Adds a message to the input of each worker that starts from now on.
    send_to_workers: Callable[[Message], None]
    say: Say
    # Adds a line to the warnings at the end of the output.
    warn: Callable[[str], None]
    # Registers a function that is called once the engine and all its workers have ended.
    after_engine: Callable[[Callable[[], None]], object]
