"""Turning messages into bytes and back. The engine carries those bytes without reading them.

A message is a named tuple of built-in values, registered with ``@message``. Event logs store
messages, so a name never changes, and a new field goes last and has a default.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

from pytest_warden.protocol import wire

Message = tuple[object, ...]
M = TypeVar("M", bound=Message)

_names: dict[type[Message], str] = {}
_types: dict[str, Callable[..., Message]] = {}


class UnknownMessageError(Exception):
    """No module that this process has imported defines the message."""


def message(name: str) -> Callable[[type[M]], type[M]]:
    """Registers a named tuple as a message."""

    def register(kind: type[M]) -> type[M]:
        if name in _types:
            raise ValueError(f"two messages are named {name!r}")
        _names[kind], _types[name] = name, kind
        return kind

    return register


def name_of(kind: type[Message]) -> str:
    return _names[kind]


def encode(value: Message) -> bytes:
    """Values of other types become their ``repr``, and very long texts are cut."""
    return wire.pack_any((_names[type(value)], value))


def encode_whole(value: Message) -> bytes:
    """Quicker than ``encode``, for a message of built-in values whose texts must not be cut."""
    return wire.pack_texts((_names[type(value)], (*value,)))


def decode(payload: bytes) -> Message:
    name, fields = wire.unpack(payload)
    if name not in _types:
        raise UnknownMessageError(name)
    return _types[name](*fields)


def decode_as(kind: type[M], payload: bytes) -> M:
    value = decode(payload)
    if not isinstance(value, kind):
        raise UnknownMessageError(f"{type(value).__name__} in the place of {kind.__name__}")
    return value


def select(kind: type[M], payloads: list[bytes]) -> list[M]:
    """The messages of one type. The others need not be known here."""
    named = map(wire.unpack, payloads)
    return [_types[name](*fields) for name, fields in named if name == _names[kind]]  # type: ignore[misc]
