"""What tests and fixtures say that they need."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

import pytest

from pytest_warden.config import marks
from pytest_warden.pytest_api import session

F = TypeVar("F")
_ATTRIBUTE = "warden_resources"
# Whether the process has seen any fixture with a need. Until then no fixture is searched.
has_fixture_needs = False


def needs_resource(name: str, amount: int = 1) -> Callable[[F], F]:
    """Makes every test that uses this fixture hold ``amount`` of the resource.

    Put it between ``@pytest.fixture`` and the function.
    """
    need = _need(name, amount)

    def declare(function: F) -> F:
        global has_fixture_needs
        if session.is_fixture(function):
            raise TypeError("put @needs_resource below @pytest.fixture, not above it")
        has_fixture_needs = True
        setattr(function, _ATTRIBUTE, (*of_fixture(function), need))
        return function

    return declare


def _count(count: object) -> int:
    if not isinstance(count, int) or isinstance(count, bool) or count < 1:
        raise TypeError(f"the amount must be a positive integer, not {count!r}")
    return count


def _need(name: object, amount: object = 1) -> tuple[str, int]:
    if not isinstance(name, str):
        raise TypeError(f"a resource's name must be a string, not {name!r}")
    return name, _count(amount)


def _read(item: pytest.Item, mark: pytest.Mark, parse: Callable[..., F], takes: str) -> F:
    try:
        return parse(*mark.args, **mark.kwargs)
    except TypeError:
        raise marks.bad_arguments(item, mark, takes) from None


def of_fixture(function: Any) -> tuple[tuple[str, int], ...]:
    return getattr(function, _ATTRIBUTE, ())


def amounts(item: pytest.Item) -> dict[str, int]:
    """The most that a mark or a fixture of the test asks for, of each resource."""
    takes = 'a name and a positive amount, such as ("gpu", 2)'
    needs = [_read(item, mark, _need, takes) for mark in item.iter_markers("warden_resource")]
    if has_fixture_needs and (info := session.fixture_info(item)):
        needs += [need for it in session.used_fixture_functions(info) for need in of_fixture(it)]
    return dict(sorted(needs))


def cores(item: pytest.Item) -> int:
    mark = item.get_closest_marker("warden_cpus")
    return _read(item, mark, _count, "a positive number") if mark else 1
