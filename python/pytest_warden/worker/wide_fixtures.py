"""Timing the set-up of fixtures wider than a function, and adjusting deadlines for it."""

from __future__ import annotations

import functools
from collections.abc import Generator

import pytest

from pytest_warden.worker.deadline import Deadline
from pytest_warden.worker.state import WorkerState
from pytest_warden.worker.suite import definition_name


class WideFixtures:
    """Times each set-up. A set-up that has ended other workers before fails at once."""

    def __init__(self, worker: WorkerState, session: pytest.Session, deadline: Deadline) -> None:
        self._link, self._session, self._deadline = worker.link, session, deadline
        # For each set-up: the deadline under which it was given up, and why.
        self._given_up = worker.input.given_up
        # Whether plain pytest would have had the fixtures up already, from the test before.
        self.is_repeat = False
        self.seconds = 0.0

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_fixture_setup(
        self, fixturedef: pytest.FixtureDef[object], request: pytest.FixtureRequest
    ) -> Generator[None, object, object]:
        __tracebackhide__ = True
        deadline = self._deadline
        deadline.follow_marker()
        if fixturedef.scope == "function":
            return (yield)
        name = definition_name(fixturedef)
        function = fixturedef.func
        set_up = ascii((name, request.node.nodeid, getattr(request, "param_index", 0)))
        if reason := self._reason_to_give_up(set_up):
            text = f"Not run: the fixture {fixturedef.argname!r} keeps ending its worker\n{reason}"
            fixturedef.func = lambda *_, **__: pytest.fail(text, pytrace=False)  # type: ignore[misc]
        self._link.fixture_start(set_up)
        allowed = self._allowance(fixturedef) if self.is_repeat else 0.0
        deadline.allow(allowed)
        began = deadline.now()
        before = self.seconds
        try:
            return (yield)
        finally:
            fixturedef.func = function  # type: ignore[misc]
            own = deadline.now() - began - (self.seconds - before)
            self.seconds += own
            self._link.fixture_cost(name, own)
            if self.is_repeat:
                deadline.allow(own - allowed)

    def _reason_to_give_up(self, set_up: str) -> str | None:
        limit, reason = self._given_up.get(set_up, (None, None))
        # The set-up may still finish under a longer deadline than those that it has missed.
        has_more_time = limit and (self._deadline.limit or float("inf")) > limit
        return None if has_more_time else reason

    def _allowance(self, fixturedef: pytest.FixtureDef[object]) -> float:
        """The extra time for a repeated set-up of a session fixture.

        In plain pytest the fixture's first user runs the set-up, and may have a longer deadline.
        """
        own = self._deadline.limit
        first = own and fixturedef.scope == "session" and self._first_users.get(fixturedef.argname)
        return max((self._deadline.limit_of(first) or 0) - own, 0) if own and first else 0.0

    @functools.cached_property
    def _first_users(self) -> dict[str, pytest.Item]:
        items = reversed(self._session.items)
        return {name: item for item in items for name in getattr(item, "fixturenames", ())}
