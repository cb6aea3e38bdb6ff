"""Digests of parameters, to tell apart test cases whose ids give only a position.

Parameters from a set can come in another order in another process, even under one hash seed. On
another machine, so can anything that was read from a folder.
"""

from __future__ import annotations

import dataclasses
import enum
import gc
import itertools
import zlib
from pathlib import PurePath
from types import FunctionType
from typing import Any

import pytest

_SIMPLE = (type(None), bool, int, float, complex, str, bytes)
# How much of a parameter goes into the digest.
_MEMBERS = 16
_DEPTH = 3
_CHARACTERS = 200


def digest(item: pytest.Item, root: str | None) -> int:
    """A digest of the item's parameters. With ``root``, it can be compared between machines."""
    callspec = getattr(item, "callspec", None)
    if callspec is None:
        return 0
    values = callspec.params.values()
    shapes = [_shape(value, _DEPTH, root) for value in values]
    return zlib.crc32(ascii(shapes).encode()) if shapes else 0


def _shape(value: Any, depth: int, root: str | None) -> object:
    """The parts of a value that are the same in every process. None of the value's code is run."""
    kind = type(value)
    if root and (kind is str or (issubclass(kind, PurePath) and "pathlib" in kind.__module__)):
        return str(value).replace(root, "")[:_CHARACTERS]
    if kind in _SIMPLE:
        if kind in (str, bytes):
            return value[:_CHARACTERS]
        return hash(value) if kind is int else value
    if issubclass(kind, enum.Enum):
        return value._name_
    if issubclass(kind, type) or kind is FunctionType:
        return value.__qualname__
    if not depth:
        return kind.__name__
    if issubclass(kind, tuple):
        members: Any = tuple.__iter__(value)
    elif kind is frozenset and len(value) <= _MEMBERS:
        return sorted(ascii(_shape(member, depth - 1, root)) for member in value)
    elif dataclasses.is_dataclass(kind):
        members = getattr(value, "__dict__", {}).values()
    elif kind in (list, dict):
        members = value.values() if kind is dict else value
    # On two machines, an object's attributes may well differ though it is the same case.
    elif not root:
        return [kind.__name__, *(_shape(member, 0, root) for member in _attributes(value))]
    else:
        return kind.__name__
    return [_shape(member, depth - 1, root) for member in itertools.islice(members, _MEMBERS)]


def _attributes(value: object) -> list[object]:
    """The first few attribute values in the object's dictionary or slots."""
    held = gc.get_referents(value)
    members = (
        member for each in held for member in (each.values() if type(each) is dict else [each])
    )
    return list(itertools.islice(members, _MEMBERS))
