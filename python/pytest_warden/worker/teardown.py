"""Tearing fixtures down to what the next test needs, where that is not plain pytest's next."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

import pytest

from pytest_warden.pytest_api import capture
from pytest_warden.pytest_api import session as session_api

if sys.version_info < (3, 11):
    from exceptiongroup import BaseExceptionGroup

_TEARDOWN_ERRORS = "errors during test teardown"


class Teardown:
    """Tears down in steps, and then raises their errors together, as pytest's one step would."""

    def __init__(self, session: pytest.Session, tear_down: session_api.Teardown) -> None:
        self._session, self._tear_down = session, tear_down

    def after(
        self,
        item: pytest.Item,
        in_plain: pytest.Item | None,
        choose_next: Callable[[], Any],
        before_session: Callable[[], None],
    ) -> None:
        """``in_plain`` is the collection's next test. ``choose_next`` gives the node to keep."""
        __tracebackhide__ = True
        session = self._session
        errors = self._errors_of(item.parent)
        target = choose_next()
        expected = None
        if in_plain is not target and session_api.is_expected_to_fail(item):
            errors += self._errors_of(_deepest_shared(item, in_plain, target))
            expected = len(errors)
        if target is None:
            errors += self._errors_of(session)
            # A hang from here on is not this test's, unless the test has an error to report.
            if not errors and session_api.is_set_up(session):
                before_session()
        if target is None or target.parent is not item.parent:
            errors += self._errors_of(target)
        # In plain pytest these errors would come after another test, which no xfail excuses.
        if expected is not None and len(errors) > expected:
            session_api.forget_expected_failure(item)
        if len(errors) > 1:
            __tracebackhide__ = False  # Or the group would have no frame left to show.
            raise BaseExceptionGroup(_TEARDOWN_ERRORS, errors[::-1])
        if errors:
            raise errors[0]

    def _errors_of(self, target: object) -> list[BaseException]:
        __tracebackhide__ = True
        try:
            self._tear_down(target)
        except BaseExceptionGroup as group:
            return list(group.exceptions[::-1]) if group.message == _TEARDOWN_ERRORS else [group]
        except (Exception, session_api.OutcomeException) as error:
            return [error]
        return []

    def between_tests(self, last: pytest.Item, target: pytest.Item | None) -> None:
        """For fixtures that were kept for a test that did not come. An error is the last test's."""

        def tear_down() -> None:
            __tracebackhide__ = True
            with capture.capturing(last, "teardown"):
                self._tear_down(target)

        call = pytest.CallInfo.from_call(tear_down, "teardown", reraise=KeyboardInterrupt)
        if call.excinfo:
            last.ihook.pytest_runtest_logreport(
                report=pytest.TestReport.from_item_and_call(last, call)
            )


def _deepest_shared(item: pytest.Item, *others: Any) -> Any:
    kept = {node for other in others if other is not None for node in other.listchain()}
    return next((node for node in item.listchain()[::-1] if node in kept), None)
