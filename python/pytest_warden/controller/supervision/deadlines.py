"""The rules for how long code may run in the controller. Nothing here does I/O."""

from __future__ import annotations

import enum
import math
from typing import NamedTuple

# A plugin may take any time to compute a report, and this long to wait for something.
PLUGIN_IDLE_LIMIT = 600.0
# How long the GIL may be held while the watchdog cannot tell which code holds it.
UNKNOWN_CALL_LIMIT = 30.0
# A call that is in progress at the session's deadline counts as hung once it is this old.
_SHORTEST_HANG = 1.0
# Interrupted code gets at least this long to unwind, however short the grace period is.
_SHORTEST_UNWIND = 2.0
# The time for pytest's own reports after a session timeout.
_REPORT_TIME = 3.0


class Kind(enum.Enum):
    """What a call is doing, which decides its deadline."""

    # Any conftest or plugin before the first test, or setting a worker up.
    SETUP = enum.auto()
    # A conftest from the first test on.
    CONFTEST = enum.auto()
    # Any other plugin from the first test on. It may be writing a long report.
    PLUGIN = enum.auto()
    # Waiting for non-daemon threads at exit.
    THREADS = enum.auto()
    # The ``atexit`` handlers, which may write reports too.
    ATEXIT = enum.auto()


class Timer:
    """The time that one call has taken, in seconds on the watchdog's clock."""

    def __init__(self, kind: Kind, started: float) -> None:
        self.kind, self.started = kind, started
        # Without the time at a debugger's prompt, or in waiting for the reader of the output.
        self.running = 0.0
        # The part of ``running`` in which the process used no CPU.
        self.idle = 0.0
        # When the watchdog interrupted the call.
        self.interrupted: float | None = None


class Deadlines(NamedTuple):
    """The run's limits in seconds. ``None`` means no limit."""

    session_timeout: float | None = None
    collect_timeout: float | None = None
    exit_limit: float | None = None
    grace: float = 0.0

    @property
    def are_set(self) -> bool:
        return bool(self.session_timeout or self.collect_timeout or self.exit_limit)

    @property
    def unwind_time(self) -> float:
        """How long interrupted code may go on before the process is ended."""
        return max(self.grace, _SHORTEST_UNWIND)

    @property
    def last_interrupt(self) -> float:
        """When any code is interrupted, even pytest's own.

        Workers can take two grace periods to stop, because one may tear down what all have shared.
        """
        return (self.session_timeout or math.inf) + 2 * self.grace + _REPORT_TIME

    @property
    def last_exit(self) -> float:
        """When the process is ended, whatever it is doing."""
        return self.last_interrupt + _SHORTEST_UNWIND

    def limit(self, kind: Kind) -> float:
        """A call's own limit, apart from the session's."""
        if kind is Kind.SETUP:
            return self.collect_timeout or math.inf
        limit = self.exit_limit or math.inf
        return max(limit, PLUGIN_IDLE_LIMIT) if kind is Kind.PLUGIN else limit

    def unknown_call_limit(self, is_setup: bool) -> float:
        if is_setup:
            return self.limit(Kind.SETUP)
        return max(self.limit(Kind.CONFTEST), UNKNOWN_CALL_LIMIT)

    def time_left(self, timer: Timer, now: float) -> float:
        """The time until the call is interrupted."""
        return min(self._own_time_left(timer), self._session_time_left(timer, now))

    def describe_miss(self, timer: Timer | None) -> str:
        """Names the deadline that a call has missed."""
        if timer and self._own_time_left(timer) <= 0:
            return f"exceeded {self.limit(timer.kind):g}s"
        return f"was still running after the session-timeout of {self.session_timeout:g}s"

    def _own_time_left(self, timer: Timer) -> float:
        may_compute = timer.kind in (Kind.PLUGIN, Kind.ATEXIT)
        return self.limit(timer.kind) - (timer.idle if may_compute else timer.running)

    def _session_time_left(self, timer: Timer, now: float) -> float:
        deadline = self.session_timeout or math.inf
        # Reports are still written after the deadline, so a later call gets the grace period.
        allowed = max(self.grace if timer.started >= deadline else 0.0, _SHORTEST_HANG)
        return max(deadline, timer.started + allowed) - now
