"""Skips the search for a fixture behind a decorator, for objects that can wrap nothing.

pytest makes that search for every name of every test module and class.
"""

from __future__ import annotations

from types import BuiltinFunctionType, FunctionType, MethodDescriptorType, WrapperDescriptorType
from typing import Any

from pytest_warden import _native
from pytest_warden.fastpath.patcher import Known, Patcher

KNOWN: Known = {
    "_pytest.fixtures": (
        "FixtureManager._check_for_wrapped_fixture",
        "FixtureManager._find_wrapped_fixture_def",
    )
}
_WITHOUT_ATTRIBUTES = frozenset(
    {str, int, float, bool, bytes, tuple, list, dict, set, frozenset}
    | {BuiltinFunctionType, MethodDescriptorType, WrapperDescriptorType}
)


def _check(_name: str, value: Any) -> Any:
    kind = type(value)
    if kind is FunctionType:
        return NotImplemented if "__wrapped__" in vars(value) else None
    # A class of a metaclass may refuse to be hashed.
    return None if type(kind) is type and kind in _WITHOUT_ATTRIBUTES else NotImplemented


def install(patcher: Patcher) -> None:
    manager = patcher.session._fixturemanager
    shortcut = _native.Shortcut(_check, manager._check_for_wrapped_fixture)
    patcher.set(manager, "_check_for_wrapped_fixture", shortcut)
