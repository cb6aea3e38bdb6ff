"""What a feature, or a module of ``compat``, gets of a worker."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

from pytest_warden import _native
from pytest_warden._native import Phase
from pytest_warden.protocol import codec
from pytest_warden.protocol.codec import M, Message
from pytest_warden.protocol.engine import CollectedSuite, Demands
from pytest_warden.protocol.messages import Keep
from pytest_warden.runtime import files
from pytest_warden.worker import suite

if TYPE_CHECKING:
    from pytest_warden.worker.loop import Loop
    from pytest_warden.worker.state import WorkerState


class WorkerContext:
    """The argument of ``pytest_warden_worker_start`` and the other hooks in a worker."""

    def __init__(self, state: WorkerState, loop: Callable[[], Loop]) -> None:
        self._state, self._loop = state, loop
        self.config = state.config
        # The run has one worker at a time, which plugins take for a plain pytest.
        self.is_single = state.is_single
        self.is_on_cluster = state.node is not None

    # Facts.

    @property
    def number(self) -> int:
        """This changes in a fork of the template."""
        return self._state.link.number

    @property
    def name(self) -> str:
        return self._state.link.name

    @property
    def run_folder(self) -> Path:
        return self._state.link.folder

    @property
    def temp_folder(self) -> Path | None:
        """The folder with every worker's ``tmp_path``. It is known from ``worker_ready`` on."""
        own = self._state.input.base_temp
        return None if own is None else Path(own) if self.is_single else Path(own).parent

    @property
    def dist(self) -> str:
        return self._state.input.dist

    @property
    def collecting(self) -> str:
        """The node id of the collector at work."""
        return self._state.collecting

    @property
    def earlier_attempts(self) -> int:
        """The attempts at the running test that were made in workers which have been lost."""
        return self._state.assignment.attempts if self._state.assignment else 0

    @property
    def is_test_quarantined(self) -> bool:
        return bool(self._state.assignment and self._state.assignment.quarantined)

    def held_slots(self) -> dict[str, tuple[int, ...]]:
        """What the running test holds of each resource that it names."""
        return {name: tuple(slots) for name, slots in self._state.link.held_slots()}

    def is_terminating(self) -> bool:
        """Whether the engine is ending this worker, as it does when a test misses its deadline."""
        return self._state.link.is_terminating()

    def is_interrupted(self) -> bool:
        return self._state.link.is_interrupted()

    def is_run_stopped(self) -> bool:
        return self._state.link.is_run_stopped()

    def is_in_tests_fork(self) -> bool:
        """Whether this process is a child that a test has forked, and not the worker itself."""
        return not self._state.link.is_owner()

    def captured_text(self, kind: str) -> str:
        """The ``stdout``, ``stderr`` or ``log`` that has been captured in the current phase."""
        path = _native.worker_file(self.run_folder, self.number, kind)
        with contextlib.suppress(FileNotFoundError), open(path, "rb", buffering=0) as file:
            return files.as_text(files.raw_file(file.fileno()).read())
        return ""

    # Messages.

    def send(self, message: Message) -> None:
        """Sends a message to ``pytest_warden_message`` in the controller."""
        self._state.send(message)

    def send_whole(self, message: Message) -> None:
        """Like ``send``, for a message of built-in values whose texts must not be cut."""
        self._state.send_whole(message)

    def keep(self, message: Message) -> None:
        """Adds a message to what every later worker has ``received``."""
        self._state.send_whole(Keep(codec.encode(message)))

    def received(self, kind: type[M]) -> list[M]:
        """The messages of this type from the controller and from earlier workers, oldest first."""
        return codec.select(kind, self._state.input.messages) if self._state.has_input else []

    def report_fault(self, text: str) -> None:
        """Fails the run for an error that belongs to no test."""
        self._state.link.fault(text)

    def send_unlogged_reports(self) -> None:
        """Call this before a wait that the worker may not survive."""
        self._loop().reports.send_unlogged()

    # Selecting tests.

    def declare(self, demands: Demands) -> None:
        """Has the tests scheduled by what they need."""
        self.config.stash[suite.DEMANDS] = demands

    def describe_for_other_machines(self, items: list[pytest.Item], dist: str) -> CollectedSuite:
        """The tests in a form that is the same on every machine."""
        return suite.describe(self.config, items, dist, is_portable=True)

    def put_first(self, is_first: Callable[[str], bool]) -> None:
        """Tells the scheduler which tests have been moved to the front, by their ids."""
        self.config.stash[suite.PUT_FIRST] = is_first

    def pin(self, slots: dict[pytest.Item, int]) -> None:
        """Gives every test its slot. Groups, locks and balancing then play no part."""
        self.config.stash[suite.PINNED] = slots

    def count_as_deselected(self, tests: int) -> None:
        """For tests in files that were not collected."""
        self._state.uncollected += tests

    # Deadlines.

    def clock_stopped(
        self, limit: float | None = None, for_debugger: bool = True
    ) -> contextlib.AbstractContextManager[None]:
        """Time inside counts against no deadline but ``limit``."""
        return self._state.clock.stopped(limit, for_debugger)

    def renew_hold(self, limit: float) -> None:
        """Inside ``clock_stopped``: begins the limit anew."""
        self._state.link.stop_clock(limit, True)

    def allow_pause(self, seconds: float) -> None:
        """Keeps a plugin's wait between two attempts from counting against either."""
        self._loop().deadline.allow_pause(seconds)

    @contextlib.contextmanager
    def counted_as_call(self) -> Iterator[None]:
        """For a plugin that runs all of a test's phases out of the worker's sight."""
        self._state.link.enter(Phase.CALL)
        self._loop().deadline.before_call()
        yield
        self._loop().deadline.before_teardown()

    def begin_shared_teardown(self) -> None:
        """In ``pytest_warden_tests_over``: gives the next step a deadline of its own."""
        self._state.link.set_clock(self._state.exit_limit)
        self._state.link.enter(Phase.SESSION_TEARDOWN)

    # Processes and the terminal.

    @contextlib.contextmanager
    def sharing_processes(self) -> Iterator[None]:
        """Processes started inside belong to the run, and survive a kill of this worker."""
        __tracebackhide__ = True
        since = self._state.link.now()
        yield
        self._state.link.share_processes(since)

    def borrow_terminal(self) -> bytes | None:
        """Blocks for this worker's turn. Returns the key to the terminal, or ``None``."""
        if not self._state.link.borrow_terminal():
            return None
        self._state.interrupts.is_at_prompt = True
        return _native.worker_file(self.run_folder, self.number, "terminal").read_bytes()

    def return_terminal(self, has_quit: bool) -> None:
        self._state.interrupts.is_at_prompt = False
        self._state.link.return_terminal(has_quit)
