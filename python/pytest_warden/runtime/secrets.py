"""Keeping passwords and tokens out of snapshots and records, which CI jobs upload."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from typing import TypeVar, cast

T = TypeVar("T")

MASK = "***"
_WORDS = (
    r"passw(?:or)?d|passphrase|secret|token(?!s|iz)|credential|cookie|authorization"
    r"|(?:api|access|private|signing|encryption|session)[_-]?key|(?<![a-z])(?:pwd|auth|dsn)(?![a-z])"
)
_NAME = re.compile(_WORDS, re.IGNORECASE)
# As a repr shows an item or a field: 'name': 'value', or name='value'.
_PAIR = re.compile(
    rf"""((?:{_WORDS})[\w-]{{0,40}}['"]?(?:: |=)b?)('(?:[^'\\]|\\.)*'?|"(?:[^"\\]|\\.)*"?)""",
    re.IGNORECASE,
)
# As a traceback shows an argument or a local: name = 'value'.
_ASSIGNMENT = re.compile(
    rf"""((?:{_WORDS})\w{{0,40}} += b?)('(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")""", re.IGNORECASE
)
# As an HTTP header has it.
_BEARER = re.compile(r"\b((?:Bearer|(?<=: )Basic) )[\w.~+/=-]{8,}")
_URL_PASSWORD = re.compile(r"(://[^/\s:@]{0,200}:)[^/\s@]{1,200}@")
# As pytest shows a long text in an assertion.
_SHORTENED = re.compile(r"""(?<=['"])([^'"]{4,400}?)\.\.\.([^'"]{4,400})(?=['"])""")
# A shorter value would match too much unrelated text.
_MIN_LENGTH = 6


def is_secret(name: object) -> bool:
    return isinstance(name, str) and name not in ("PWD", "OLDPWD") and bool(_NAME.search(name))


def mask_pairs(text: str) -> str:
    text = _BEARER.sub(rf"\1{MASK}", text)
    return _URL_PASSWORD.sub(rf"\1{MASK}@", _PAIR.sub(rf"\1'{MASK}'", text))


def mask_assignments(text: str) -> str:
    return _ASSIGNMENT.sub(rf"\1'{MASK}'", text)


def mask_arguments(args: list[str]) -> list[str]:
    masked = []
    for before, arg in zip(["", *args], args, strict=False):
        flag, equals, _ = arg.partition("=")
        if equals and flag.startswith("--") and is_secret(flag):
            arg = f"{flag}={MASK}"
        elif before.startswith("--") and "=" not in before and is_secret(before) and arg[:1] != "-":
            arg = MASK
        masked.append(mask_pairs(arg))
    return masked


def mask_variables(text: str) -> str:
    """Masks the values of the environment's secrets. Quicker than ``scrub``, for long texts."""
    values = [v for name, v in os.environ.items() if len(v) >= _MIN_LENGTH and is_secret(name)]
    for value in sorted(values, key=len, reverse=True):
        text = text.replace(value, MASK)
    return _URL_PASSWORD.sub(rf"\1{MASK}@", text) if "://" in text else text


def scrub(value: T, known: Iterable[str]) -> T:
    """Masks the secrets that were seen, and the environment's, wherever else they appear."""
    secrets = {*known, *(value for name, value in os.environ.items() if is_secret(name))}
    forms = {form for s in secrets for form in (s, repr(s)[1:-1], *s.splitlines())}
    ordered = sorted((form for form in forms if len(form) >= _MIN_LENGTH), key=len, reverse=True)

    def mask_shortened(found: re.Match[str]) -> str:
        is_known = any(s.startswith(found[1]) and s.endswith(found[2]) for s in ordered)
        return MASK if is_known else found[0]

    def clean(part: object) -> object:
        if isinstance(part, dict):
            return {key: clean(member) for key, member in part.items()}
        if isinstance(part, list):
            return [clean(member) for member in part]
        if not isinstance(part, str):
            return part
        text = part
        for secret in ordered:
            text = text.replace(secret, MASK)
        return mask_pairs(_SHORTENED.sub(mask_shortened, text))

    return cast("T", clean(value))
