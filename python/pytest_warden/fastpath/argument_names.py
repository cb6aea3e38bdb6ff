"""Reads a plain function's arguments from its code, where pytest builds a ``Signature``."""

from __future__ import annotations

from types import FunctionType
from typing import Any

from _pytest import fixtures

from pytest_warden import _native
from pytest_warden.fastpath.patcher import Known, Patcher

KNOWN: Known = {"_pytest.compat": ("getfuncargnames", "signature")}


def is_plain(function: object) -> bool:
    """Whether it is a function that no decorator has wrapped or described, other than a mark."""
    return type(function) is FunctionType and vars(function).keys() <= {"pytestmark"}


def _argument_names(function: Any, *, name: str = "", cls: type | None = None) -> Any:
    if not is_plain(function):
        return NotImplemented
    code = function.__code__
    if code.co_posonlyargcount or code.co_kwonlyargcount:
        return NotImplemented
    required = code.co_varnames[: max(code.co_argcount - len(function.__defaults__ or ()), 0)]
    if cls is None:
        return required
    # Only a method that the class itself holds as this very function is sure to take ``self``.
    return required[1:] if vars(cls).get(name) is function and type(cls) is type else NotImplemented


def install(patcher: Patcher) -> None:
    stock = vars(fixtures)["getfuncargnames"]
    if stock.__module__ == "_pytest.compat":
        patcher.set(fixtures, "getfuncargnames", _native.Shortcut(_argument_names, stock))
