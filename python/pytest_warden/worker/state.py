"""What the parts of a worker share."""

from __future__ import annotations

from typing import TYPE_CHECKING

import pytest

from pytest_warden import _native
from pytest_warden.protocol import codec
from pytest_warden.protocol.inputs import NodeInfo, WorkerInput
from pytest_warden.protocol.messages import Halt
from pytest_warden.runtime import log
from pytest_warden.worker.clock import Clock
from pytest_warden.worker.stdout import Stdout

if TYPE_CHECKING:
    from pytest_warden.worker.bootstrap import WorkerBootstrap


class WorkerState:
    """The worker's connection and input, and how its session has gone so far."""

    # This exists once `has_input` is true.
    input: WorkerInput

    def __init__(self, config: pytest.Config, started: WorkerBootstrap) -> None:
        self.config = config
        # A fork of the template gets a new link, so no part of the worker may keep an earlier one.
        self.link: _native.Link = started.link
        self.interrupts = started.interrupts
        self.is_single = started.invocation.is_single
        self.node = NodeInfo(*node) if (node := started.invocation.node) else None
        self.has_input = False
        self.clock = Clock(lambda: self.link)
        self.stdout = Stdout(config)
        self.halt: Halt | None = None
        # A test has closed a descriptor that pytest needs, so another worker must take over.
        self.is_broken = False
        # The node id of the collector at work.
        self.collecting = ""
        # How many tests a feature has left out without collecting them.
        self.uncollected = 0
        # The running test.
        self.assignment: _native.Assignment | None = None

    @property
    def exit_limit(self) -> float | None:
        return self.input.exit_limit if self.has_input else None

    @property
    def is_being_replaced(self) -> bool:
        """What goes wrong in such a worker is no reason to stop the run."""
        return self.is_broken or self.link.is_terminating()

    def send(self, message: codec.Message) -> None:
        self.link.forward(codec.encode(message))
        self.link.flush()

    def send_whole(self, message: codec.Message) -> None:
        """For a message of built-in values, whose texts must not be cut."""
        self.link.forward(codec.encode_whole(message))
        self.link.flush()

    def stop_run(self, halt: Halt) -> None:
        self.link.stop_run()
        if self.halt is None:
            log.debug(f"{self.link.name} stops the run: {type(halt).__name__}")
            self.halt = halt
            self.send(halt)
