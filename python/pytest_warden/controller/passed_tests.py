"""A short cut for the events of a test that has passed and printed nothing, as most tests do.

It applies while no foreign plugin implements a report hook. Each listener then gets what
``EventHandler`` would give it, but without pluggy.
"""

from __future__ import annotations

import collections
from collections.abc import Callable
from typing import Any

import pytest

from pytest_warden import _native
from pytest_warden.controller.events import EventHandler
from pytest_warden.controller.forwarding import quiet_fields
from pytest_warden.controller.nodes import Attempt
from pytest_warden.fastpath import passes
from pytest_warden.fastpath.patcher import Patcher
from pytest_warden.protocol import codec, messages, wire
from pytest_warden.pytest_api import hooks
from pytest_warden.pytest_api.reports import Quiet

_HOOKS = ("pytest_runtest_logstart", "pytest_runtest_logreport", "pytest_runtest_logfinish")
_STARTED, _QUIET = codec.name_of(messages.StartedTest), codec.name_of(messages.QuietReport)
# A start, three reports and an end.
_EVENTS_PER_TEST = 5


class PassedTests:
    """Takes such tests off the front of the queue of events."""

    def __init__(self, patcher: Patcher, events: EventHandler) -> None:
        self._config, self._events = patcher.config, events
        self._passes = passes.Passes(patcher) if patcher.knows(passes.KNOWN, "passes") else None
        self._on_start = self._on_finish = self._ignore
        self._on_report: list[Callable[[pytest.TestReport], object]] = []
        self._is_usable = False
        self._is_stale = True
        self._config.pluginmanager.register(self)

    def pytest_plugin_registered(self) -> None:
        self._is_stale = True

    @staticmethod
    def _ignore(**_arguments: object) -> None:
        pass

    def _find_listeners(self) -> None:
        self._is_stale = False
        config, replaced = self._config, self._passes.plugins if self._passes else []
        is_watched = hooks.is_traced(config) or any(hooks.foreign(config, n) for n in _HOOKS)
        start, report, finish = (
            hooks.caller_for(config, name, lambda plugin: plugin not in replaced) for name in _HOOKS
        )
        self._on_start = start if start.get_hookimpls() else self._ignore
        self._on_finish = finish if finish.get_hookimpls() else self._ignore
        listeners = report.get_hookimpls()[::-1]
        self._on_report = [hook.function for hook in listeners]
        is_simple = all(h.argnames == ("report",) and not h.wrapper for h in listeners)
        self._is_usable = bool(self._passes) and is_simple and not is_watched

    def take(self, pending: collections.deque[_native.Event]) -> bool:
        """Handles the first test in ``pending``, if it is of that kind and has all its events."""
        if self._is_stale:
            self._find_listeners()
        if not self._is_usable or len(pending) < _EVENTS_PER_TEST:
            return False
        started: Any
        started, *reported, finished = pending[0], pending[1], pending[2], pending[3], pending[4]
        if type(finished) is not _native.TestFinished or finished.worker != started.worker:
            return False
        phases = []
        for event in reported:
            if type(event) is not _native.Reported or event.worker != started.worker:
                return False
            name, fields = wire.unpack(event.payload)
            if name != _QUIET or event.is_provisional:
                return False
            phases.append(fields)
        name, fields = wire.unpack(started.payload)
        setup, call, teardown = phases
        is_usual = (setup[0], call[0], teardown[0]) == ("setup", "call", "teardown")
        # A later report has keywords only if the test has changed them.
        if name != _STARTED or not is_usual or call[4] is not None or teardown[4] is not None:
            return False
        for _ in range(_EVENTS_PER_TEST):
            pending.popleft()
        self._log(started, fields[0], fields[1], phases)
        return True

    def _log(
        self, started: _native.TestStarted, location: Any, began: float, phases: list[Any]
    ) -> None:
        assert self._passes
        events, test = self._events, started.test
        node, nodeid = events.nodes[started.worker], events.collection.ids[test]
        attempt = node.attempt = Attempt(test, nodeid, location, started.attempt, began)
        self._on_start(nodeid=nodeid, location=location)
        events.display.started(node)
        common = quiet_fields(node, attempt, phases[0][4])
        reports = []
        for fields in phases:
            report = attempt.quiet = attempt.logged[fields[0]] = Quiet.build(common, fields)
            reports.append(report)
            for listener in self._on_report:
                listener(report)
        self._passes.log(*reports)
        self._on_finish(nodeid=nodeid, location=location)
