"""What a test's markers ask of the run."""

from __future__ import annotations

import dataclasses
from typing import Any

import pytest

from pytest_warden.config.values import seconds

_SCHEDULING = ("warden_group", "xdist_group", "warden_lock", "warden_serial")
_READ = {"timeout", "poolwatch_ignore", *_SCHEDULING}
_TIMEOUT_KEYWORDS = {"timeout", "seconds", "method", "func_only", "disable_debugger_detection"}


@dataclasses.dataclass(frozen=True)
class Marks:
    """A test's timeout and scheduling constraints, as its markers give them."""

    # None if no marker sets a timeout, in which case the run's setting applies.
    timeout: float | None = None
    group: str | None = None
    locks: tuple[str, ...] = ()
    serial: bool = False
    ignored: bool = False


UNMARKED = Marks()


def read(item: pytest.Item, inherited: dict[object, list[pytest.Mark]] | None = None) -> Marks:
    """Reads an item's markers. ``inherited`` caches the marks of parents between calls."""
    parent = item.parent
    if inherited is None:
        inherited = {}
    above = inherited.get(id(parent))
    if above is None:
        marks = parent.iter_markers() if parent else ()
        above = inherited[id(parent)] = [mark for mark in marks if mark.name in _READ]
    found = [m for m in item.own_markers if m.name in _READ] + above if item.own_markers else above
    if not found:
        return UNMARKED
    timeout = next((mark for mark in found if mark.name == "timeout"), None)
    groups = {_names(m, ("default",))[0] for m in found if m.name.endswith("_group")}
    locks = [name for m in found if m.name == "warden_lock" for name in _lock_names(item, m)]
    return Marks(
        timeout=timeout and timeout_seconds(item, timeout),
        group="_".join(sorted(groups)) if groups else None,
        locks=tuple(locks),
        serial=any(mark.name == "warden_serial" for mark in found),
        ignored=any(mark.name == "poolwatch_ignore" for mark in found),
    )


def may_have(item: pytest.Item, names: tuple[str, ...]) -> bool:
    """``False`` if ``iter_markers`` would give no mark of these names. It is much quicker."""
    kind = type(item)
    if kind is not pytest.Function and (
        kind.iter_markers is not pytest.Item.iter_markers
        or kind.iter_markers_with_node is not pytest.Item.iter_markers_with_node
    ):
        return True
    node: Any = item
    while node is not None:
        for mark in node.own_markers:
            if getattr(mark, "name", None) in names:
                return True
        node = node.parent
    return False


def timeout_marker(item: pytest.Item) -> pytest.Mark | None:
    return item.get_closest_marker("timeout") if may_have(item, ("timeout",)) else None


def _names(mark: pytest.Mark, default: tuple[str, ...] = ()) -> list[str]:
    named = [mark.kwargs["name"]] if "name" in mark.kwargs else []
    return [str(name) for name in [*mark.args, *named] or default]


def _lock_names(item: pytest.Item, mark: pytest.Mark) -> list[str]:
    if names := _names(mark):
        return names
    raise pytest.UsageError(f'{item.nodeid}: @pytest.mark.warden_lock takes a name, such as "db"')


def timeout_seconds(item: pytest.Item, mark: pytest.Mark) -> float | None:
    """The seconds of a ``timeout`` marker, or ``None`` if the run's setting applies."""
    value = mark.args[0] if mark.args else mark.kwargs.get("timeout", mark.kwargs.get("seconds"))
    try:
        if not (mark.args or mark.kwargs) or set(mark.kwargs) - _TIMEOUT_KEYWORDS:
            raise ValueError
        # pytest-timeout takes a negative time for none.
        return None if value is None else seconds(max(float(str(value)), 0))
    except ValueError:
        raise bad_arguments(item, mark, "a number of seconds") from None


def bad_arguments(item: pytest.Item, mark: pytest.Mark, takes: str) -> pytest.UsageError:
    given = ", ".join([*map(repr, mark.args), *(f"{k}={v!r}" for k, v in mark.kwargs.items())])
    return pytest.UsageError(
        f"{item.nodeid}: @pytest.mark.{mark.name} takes {takes}, not ({given})"
    )
