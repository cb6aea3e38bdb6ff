"""Tearing fixtures down for this worker's next test, which may not be the next one collected."""

from __future__ import annotations

import sys
from collections.abc import Callable

import pytest

from pytest_warden.pytest_api import capture
from pytest_warden.pytest_api import session as session_api

if sys.version_info < (3, 11):
    from exceptiongroup import BaseExceptionGroup

_TEARDOWN_ERRORS = "errors during test teardown"


def _is_hidden(excinfo: pytest.ExceptionInfo[BaseException] | None) -> bool:
    """A group that pytest has made has no other frame to show, and pytest fails without one."""
    return not (excinfo and isinstance(excinfo.value, BaseExceptionGroup))


class Teardown:
    """Tears down in steps, and then raises their errors together, as pytest's one step would."""

    def __init__(self, session: pytest.Session, tear_down: session_api.Teardown) -> None:
        self._session, self._tear_down = session, tear_down

    def after(
        self,
        item: pytest.Item,
        next_collected: pytest.Item | None,
        choose_next: Callable[[], pytest.Item | pytest.Collector | None],
        before_session: Callable[[], None],
    ) -> None:
        """Tears down after ``item``, and keeps the fixtures of the node that ``choose_next`` gives.

        ``before_session`` is called before the session's fixtures are torn down.
        """
        __tracebackhide__ = _is_hidden
        session = self._session
        errors = self._errors_of(item.parent)
        target = choose_next()
        expected = None
        if next_collected is not target and session_api.is_expected_to_fail(item):
            errors += self._errors_of(_deepest_shared(item, next_collected, target))
            expected = len(errors)
        if target is None:
            errors += self._errors_of(session)
            # A later hang is not blamed on this test, unless the test has an error to report.
            if not errors and session_api.is_set_up(session):
                before_session()
        if target is None or target.parent is not item.parent:
            errors += self._errors_of(target)
        # In plain pytest these errors would come after another test, which no xfail excuses.
        if expected is not None and len(errors) > expected:
            session_api.forget_expected_failure(item)
        if len(errors) > 1:
            raise BaseExceptionGroup(_TEARDOWN_ERRORS, errors[::-1])
        if errors:
            raise errors[0]

    def _errors_of(self, target: object) -> list[BaseException]:
        """Tears down all that ``target`` does not need, and returns the errors."""
        __tracebackhide__ = True
        try:
            self._tear_down(target)
        except BaseExceptionGroup as group:
            return list(group.exceptions[::-1]) if group.message == _TEARDOWN_ERRORS else [group]
        except (Exception, session_api.OutcomeException) as error:
            return [error]
        return []

    def between_tests(self, last: pytest.Item, target: pytest.Item | None) -> None:
        """Tears down fixtures kept for a test that did not come. Errors go to the last test."""

        def tear_down() -> None:
            __tracebackhide__ = _is_hidden
            with capture.capturing(last, "teardown"):
                self._tear_down(target)

        call = pytest.CallInfo.from_call(tear_down, "teardown", reraise=KeyboardInterrupt)
        if call.excinfo:
            last.ihook.pytest_runtest_logreport(
                report=pytest.TestReport.from_item_and_call(last, call)
            )


def _deepest_shared(item: pytest.Item, *others: pytest.Item | pytest.Collector | None) -> object:
    """The innermost node that contains both the item and one of the others."""
    kept = {node for other in others if other is not None for node in other.listchain()}
    return next((node for node in item.listchain()[::-1] if node in kept), None)
