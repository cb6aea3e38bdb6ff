"""Encoding values between a worker and the controller. No odd or large value fails a run."""

from __future__ import annotations

import marshal
from collections.abc import Callable
from typing import Any

MAX_TEXT = 4 << 20
MAX_MESSAGE = 64 << 20
_TEXT_WHEN_OVER = 1 << 12
_MAX_DEPTH = 40
_SCALARS = {type(None), bool, int, float, complex}

# Bound now, so that a test that patches the standard library does not reach them.
pack = marshal.dumps
unpack = marshal.loads


# On a cluster node: pairs of a local folder and the controller's path for that folder.
paths: list[tuple[str, str]] = []


def relocated(text: str) -> str:
    """Replaces a cluster node's paths in the text with the controller's."""
    for node_path, controller_path in paths:
        text = text.replace(node_path, controller_path)
    return text


def describe(value: object, how: Callable[[object], str] = repr) -> str:
    """The ``repr`` or ``str`` of a value, even if the value's own method raises."""
    try:
        return str.__str__(how(value))
    except Exception:
        return object.__repr__(value)


def _cut(head: str, length: int, tail: str, unit: str) -> str:
    return f"{head}\n[warden: {length:,} {unit} cut here]\n{tail}"


def plain(value: Any, limit: int = MAX_TEXT, depth: int = 0) -> Any:
    """The value in built-in types only, with long texts cut and all else as its ``repr``."""
    kind = type(value)
    if kind in _SCALARS or (kind is str and len(value) <= limit and not paths):
        return value
    if issubclass(kind, str):
        text = relocated(str.__str__(value))
        if len(text) <= limit + 100:
            return text
        return _cut(text[: limit // 2], len(text) - limit, text[-(limit // 2) :], "characters")
    if kind is bytes:
        return value[:limit]
    if depth < _MAX_DEPTH:
        if issubclass(kind, dict):
            return {
                plain(k, limit, depth + 1): plain(v, limit, depth + 1) for k, v in value.items()
            }
        for container in (list, tuple, set, frozenset):
            if issubclass(kind, container):
                return container(plain(member, limit, depth + 1) for member in value)
    return plain(describe(value), limit)


def plain_or_text(value: object) -> object:
    """Like ``plain``, but keeps the value's ``str`` the same. Properties are shown that way."""
    simple = plain(value)
    text = describe(value, str)
    return simple if text == describe(simple, str) else plain(text)


def pack_any(value: object) -> bytes:
    """Encodes any value. Texts are cut much shorter if the message would be too large."""
    payload = pack(plain(value))
    return payload if len(payload) <= MAX_MESSAGE else pack(plain(value, _TEXT_WHEN_OVER))


def pack_texts(value: object) -> bytes:
    """A quicker ``pack_any``, for a value made of numbers, short texts and their subclasses."""
    try:
        return pack(value)  # type: ignore[arg-type]
    except ValueError:
        return pack_any(value)
