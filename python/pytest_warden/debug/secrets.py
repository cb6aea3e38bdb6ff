"""Keeping passwords and tokens out of snapshots, which end up among a CI job's artifacts."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from typing import Any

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
_URL_PASSWORD = re.compile(r"(://[^/\s:@]{0,200}:)[^/\s@]{1,200}@")
# A shorter value would match all over the place.
_SHORTEST = 6


def is_secret(name: object) -> bool:
    return isinstance(name, str) and name not in ("PWD", "OLDPWD") and bool(_NAME.search(name))


def mask_pairs(text: str) -> str:
    return _URL_PASSWORD.sub(rf"\1{MASK}@", _PAIR.sub(rf"\1'{MASK}'", text))


def scrub(value: Any, known: Iterable[str]) -> Any:
    """Masks the secrets that were seen, and the environment's, wherever else they appear."""
    secrets = {*known, *(value for name, value in os.environ.items() if is_secret(name))}
    ordered = sorted((s for s in secrets if len(s) >= _SHORTEST), key=len, reverse=True)

    def clean(part: Any) -> Any:
        if isinstance(part, dict):
            return {key: clean(member) for key, member in part.items()}
        if isinstance(part, list):
            return [clean(member) for member in part]
        for secret in ordered if isinstance(part, str) else ():
            part = part.replace(secret, MASK)
        return part

    return clean(value)
