"""The running test's deadline, as pytest-timeout would have it. The engine keeps the time."""

from __future__ import annotations

from typing import NamedTuple

import pytest

from pytest_warden import _native
from pytest_warden.config import debuggers, marks, settings
from pytest_warden.config.values import Sources
from pytest_warden.pytest_api import hooks
from pytest_warden.pytest_api import session as session_api
from pytest_warden.worker.state import WorkerState


class TimerSettings(NamedTuple):
    """What pytest-timeout passes to ``pytest_timeout_set_timer``."""

    timeout: float
    method: str
    func_only: bool
    disable_debugger_detection: bool


class Deadline:
    """Works out the running test's time limit, and passes it to the engine.

    Hooks and fixtures may change the settings and markers until the call phase begins.
    """

    _item: pytest.Item

    def __init__(self, worker: WorkerState) -> None:
        self._worker, self._link, self._config = worker, worker.link, worker.config
        self._given = Sources(self._config, self._config.option)
        own = settings.read_deadlines(self._given)
        self._default = own.timeout or worker.input.timeout
        self._default_func_only = own.func_only
        self._has_timer_hooks = bool(hooks.foreign(self._config, "pytest_timeout_set_timer"))
        self._marker: pytest.Mark | None = None
        self._began = self._extra = 0.0
        self._is_timer_set = self._func_only = False
        self.limit: float | None = None

    def now(self) -> float:
        """Seconds on a clock that stands still under a debugger."""
        return _native.monotonic() - self._worker.clock.held_seconds

    def limit_of(self, item: pytest.Item) -> float | None:
        return self._limit(item, marks.timeout_marker(item))

    def _limit(self, item: pytest.Item, marker: pytest.Mark | None) -> float | None:
        # With pytest-timeout installed, code also sets the timeout where that plugin keeps it.
        default = self._default or session_api.pytest_timeout_default(self._config)
        marked = marker and marks.timeout_seconds(item, marker)
        return max((default if marked is None else marked) or 0, 0) or None

    def begin(self, item: pytest.Item) -> float | None:
        """Starts an attempt. Returns its limit, unless only the call is timed."""
        self.end()
        self._item = item
        self._began = self.now()
        self._extra = 0.0
        self._read_marker()
        return None if self._func_only else self._set_timer()

    def _read_marker(self) -> None:
        self._marker = marker = marks.timeout_marker(self._item)
        self.limit = self._limit(self._item, marker)
        func_only = marker and marker.kwargs.get("func_only")
        self._func_only = self._default_func_only if func_only is None else bool(func_only)

    def follow_marker(self) -> None:
        """Updates the limit if the test's ``timeout`` marker has changed."""
        if marks.timeout_marker(self._item) is not self._marker:
            self.end()
            self._read_marker()
            self._update(None if self._func_only else self._set_timer())

    def before_call(self) -> None:
        self.follow_marker()
        if self._func_only:
            self._link.set_clock(self._set_timer())

    def before_teardown(self) -> None:
        if self._func_only:
            self.end()
            self._link.set_clock(None)

    def allow(self, seconds: float) -> None:
        """Extends the deadline by time that is not the test's own. Negative seconds shorten it."""
        if self.limit and not self._func_only:
            self._began += seconds
            self._update(self.limit + self._extra)

    def allow_pause(self, seconds: float) -> None:
        """Keeps a plugin's wait between two attempts from counting against either."""
        self.allow(self.now() - self._began + seconds)

    def _update(self, limit: float | None) -> None:
        spent = self.now() - self._began
        self._link.set_clock(limit and limit - min(spent, 0), spent)

    def _set_timer(self) -> float | None:
        """Calls ``pytest_timeout_set_timer``, and returns the limit for the engine.

        If a hook has set its own timer, the engine's limit is later by the grace period.
        """
        if not (self.limit and self._has_timer_hooks):
            return self.limit
        self._is_timer_set = True
        given = TimerSettings(
            self.limit, self._method(), self._func_only, not self._detects_debuggers()
        )
        has_own = self._config.hook.pytest_timeout_set_timer(item=self._item, settings=given)
        self._extra = self._worker.input.grace if has_own else 0.0
        return self.limit + self._extra

    def end(self) -> None:
        if self._is_timer_set:
            self._is_timer_set = False
            self._config.hook.pytest_timeout_cancel_timer(item=self._item)

    def _method(self) -> str:
        marked = self._marker and self._marker.kwargs.get("method")
        flag, ini = self._given.both("--timeout-method")
        return str(marked or flag[1] or ini[1] or "signal")

    def _detects_debuggers(self) -> bool:
        marked = self._marker and self._marker.kwargs.get("disable_debugger_detection")
        return not marked and debuggers.detects_debuggers(self._given)

    def is_debugged(self) -> bool:
        """Whether a foreign debugger has attached. warden's own stop the clock instead."""
        return (
            not self._worker.clock.has_had_debugger
            and self._detects_debuggers()
            and debuggers.is_attached()
        )
