"""Running the tests that the engine hands out, each under its deadline."""

from __future__ import annotations

from types import FrameType
from typing import TYPE_CHECKING, Any

import pytest

from pytest_warden import _native, wire
from pytest_warden.private import hooks
from pytest_warden.private import session as private
from pytest_warden.worker.deadline import Deadline
from pytest_warden.worker.teardown import Teardown
from pytest_warden.worker.wide_fixtures import WideFixtures

if TYPE_CHECKING:
    from pytest_warden.worker.session import Worker


_CHANGED_TESTS = (
    "session.items was changed while the tests ran, and --warden runs only what was collected: "
    "pass --no-warden, or change the list in pytest_collection_modifyitems"
)


class _Abandon(KeyboardInterrupt):
    """Gets out of a plugin that would rerun a test in a condemned worker."""


class Loop:
    """Takes the place of pytest's own loop over the collected tests."""

    def __init__(self, worker: Worker, session: pytest.Session) -> None:
        self._worker, self._session = worker, session
        self._link, self._config = worker.link, worker.config
        self._reports, self._output = worker.reports, worker.output
        self._forget_hook_proxies = private.remember_hook_proxies(session)
        self._pytest_teardown = private.swap_teardown(session, self._tear_down)
        self._teardown = Teardown(session, self._pytest_teardown)
        self.deadline = Deadline(worker)
        self._fixtures = WideFixtures(worker, session, self.deadline)
        self._item: pytest.Item | None = None
        self._items = list(session.items)
        self._position = -1
        self._claimed: Any = "later"
        self._is_next_visible: bool | None = None
        self._is_next_true = False
        self._set_ups = 0
        self.attempts_before = 0
        self._config.pluginmanager.register(self._fixtures, "warden-fixtures")
        self._config.pluginmanager.register(self, "warden-loop")

    def condemned(self, frame: FrameType | None) -> None:
        if self._item:
            self._config.hook.pytest_warden_hung(item=self._item, frame=frame)
            self._config.hook.pytest_warden_condemned(item=self._item)

    def send_unlogged(self) -> None:
        self._reports.send_unlogged()

    def run(self) -> None:
        session, link = self._session, self._link
        between = bool(hooks.implementations(self._config, "pytest_warden_between_tests"))
        link.enter("between")
        self._output.note_descriptors()
        if self._worker.input["record"]:
            link.record()
        try:
            self._config.hook.pytest_warden_between_tests()
            while (ticket := self._claim("now")) != "finish":
                self._claimed = "later"
                if not self._run_test(*ticket):
                    break
                if len(session.items) != len(self._items):
                    raise pytest.UsageError(_CHANGED_TESTS)
                if session.shouldfail or session.shouldstop:
                    self._worker.stop_run("stop", session.shouldfail, session.shouldstop)
                    break
                if not self._output.is_intact(self._reports.outcome == "failed"):
                    self._worker.is_broken = True
                    break
                if between:
                    link.set_clock(self._worker.exit_limit)
                    self._config.hook.pytest_warden_between_tests()
        except _Abandon:
            pass
        finally:
            self._item = None
            if self._position >= 0 and private.is_set_up(session):
                self._enter_session_teardown()
                self._teardown.between_tests(self._items[self._position], None)

    def _claim(self, need: Any) -> Any:
        if self._claimed == "later":
            self._claimed = self._link.claim(need)
        return self._claimed

    def _run_test(self, position: int | None, attempts: int, quarantined: bool) -> bool:
        link, items, deadline = self._link, self._items, self.deadline
        if position is None:
            started = link.start(None, wire.pack(None))
            if started:
                link.count_failure()
                link.finished("failed", 0.0)
            return started

        item, follows = items[position], position == self._position + 1
        # A plugin that runs a test in a fork leaves its fixtures up here.
        if not follows and private.is_set_up_for_another(item):
            link.set_clock(deadline.limit)
            self._teardown.between_tests(items[self._position], item)
        limit = deadline.begin(item)
        if not link.start(limit, wire.pack_texts((item.location, attempts, _native.wall_time()))):
            deadline.end()
            return False
        self._item, self._position = item, position
        self._set_ups, self.attempts_before = 0, attempts
        self._fixtures.is_repeat, self._fixtures.seconds = not follows, 0.0
        self._reports.begin_test(quarantined)
        began = deadline.now()
        self._config.hook.pytest_runtest_protocol(item=item, nextitem=self._next_item())
        deadline.end()
        self._item = None
        seconds = deadline.now() - began - self._fixtures.seconds
        link.finished(self._reports.outcome, max(seconds, 0.0))
        return True

    def _next_item(self) -> pytest.Item | None:
        """The test that this worker runs next, wherever a plugin could see that argument.

        Otherwise any test stands in, and the true one is claimed only during teardown, so that it
        does not wait behind a slow test while other workers are free.
        """
        if self._is_next_visible is None:
            self._is_next_visible = hooks.is_argument_taken(self._config, "nextitem")
        is_alone = self._worker.input["workers"] == 1 and not self._worker.node
        self._is_next_true = is_alone or self._is_next_visible
        if is_alone:
            return self._successor()
        return self._item_of(self._claim("ahead")) if self._is_next_visible else self._item

    def _successor(self) -> pytest.Item | None:
        """The test that plain pytest would run next."""
        items, position = self._items, self._position + 1
        return items[position] if position < len(items) else None

    def _item_of(self, ticket: Any) -> pytest.Item | None:
        is_test = isinstance(ticket, tuple) and ticket[0] is not None
        return self._items[ticket[0]] if is_test else None

    def _enter(self, phase: str) -> None:
        if self._reports.unlogged:
            self._reports.send_unlogged()
        if self._output.logged:
            self._output.forget_log()
        self._link.enter(phase)

    def pytest_plugin_registered(self) -> None:
        self._forget_hook_proxies()
        self._is_next_visible = None

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        self._set_ups += 1
        if self._set_ups > 1:
            if self._link.condemned():
                raise _Abandon
            self._link.again()
            self._link.set_clock(self.deadline.begin(item))
            self._enter("setup")
            return
        self.deadline.follow_marker()
        if self._output.logged:
            self._output.forget_log()

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_call(self) -> None:
        self._enter("call")
        self.deadline.before_call()

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_teardown(self) -> None:
        self.deadline.before_teardown()
        self._enter("teardown")

    def _tear_down(self, given: pytest.Item | None) -> None:
        __tracebackhide__ = True
        if self._item is None or not self._link.is_owner():
            return self._pytest_teardown(given)
        return self._teardown.after(
            self._item, self._successor(), lambda: self._kept(given), self._enter_session_teardown
        )

    def _kept(self, given: pytest.Item | None) -> object:
        """The node whose fixtures stay up after the test."""
        if given is None or self._link.condemned() or not private.is_set_up(self._session):
            return None
        if self._is_next_true:
            return given
        ticket = self._claim("soon")
        return None if ticket == "finish" else self._item_of(ticket) or self._session

    def _enter_session_teardown(self) -> None:
        limit = self.deadline.limit
        limits = (self._worker.exit_limit, limit and max(limit, self._worker.grace))
        self._link.set_clock(max(filter(None, limits), default=None))
        self._enter("session teardown")
