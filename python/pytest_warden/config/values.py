"""Reading one setting from flags, environment and ini keys, and saying what it takes."""

from __future__ import annotations

import argparse
import math
import os
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import pytest

from pytest_warden.pytest_api import parser

T = TypeVar("T")
# What a setting accepts: a description, and a converter that raises ValueError otherwise.
Kind = tuple[str, Callable[[str], T]]
# Where a value was given, and the value or None.
Source = tuple[str, object]


def seconds(value: object) -> float:
    number = float(str(value))
    if not math.isfinite(number) or number < 0:
        raise ValueError(value)
    return number


def integer(least: int, most: int = 2**31 - 1) -> Callable[[str], int]:
    def convert(text: str) -> int:
        if not least <= int(text) <= most:
            raise ValueError(text)
        return int(text)

    return convert


def _switch(text: str) -> bool:
    # The words alternate: those at odd positions mean true.
    words = ["false", "true", "no", "yes", "off", "on", "0", "1", "n", "y", "f", "t"]
    return bool(words.index(text.lower()) % 2)


def one_of(*choices: str) -> Kind[str]:
    return f"one of {', '.join(choices)}", lambda text: choices[choices.index(text.lower())]


SECONDS = ("a number of seconds, 0 or more", seconds)
POSITIVE = ("a positive integer", integer(1))
PORT = ("a port from 0 to 65535", integer(0, 65535))
SWITCH = ("true or false", _switch)
TEXT = ("text", str)


class Sources:
    """Finds the places in which a setting may have been given.

    ``options`` is ``known_args_namespace`` until the conftests load, and then ``config.option``.
    """

    def __init__(self, config: pytest.Config, options: argparse.Namespace) -> None:
        self.config = config
        self.options = options

    def flag(self, flag: str, dest: str | None = None) -> Source:
        return flag, getattr(self.options, dest or flag[2:].replace("-", "_"), None)

    def ini(self, name: str) -> Source:
        return f"the {name} setting", parser.ini_text(self.config, name) or None

    def both(self, flag: str) -> tuple[Source, Source]:
        """The flag, and the ini key of the same name."""
        return self.flag(flag), self.ini(flag[2:].replace("-", "_"))

    def own(self, name: str) -> tuple[Source, Source]:
        """The flag ``--warden-NAME`` and its ini key."""
        return self.both(f"--warden-{name}")

    def own_path(self, name: str) -> Path | None:
        """A path setting. A flag is relative to the working folder, an ini key to the rootdir."""
        flag, ini = self.own(name)
        folder = self.config.invocation_params.dir if flag[1] else self.config.rootpath
        return path_from(folder, flag, ini)


def env(name: str) -> Source:
    return name, os.environ.get(name) or None


def first(kind: Kind[T], *sources: Source) -> T | None:
    """Converts the first value that was given. Raises a usage error if that value is invalid."""
    takes, convert = kind
    for name, value in sources:
        if value is not None:
            try:
                return convert(str(value).strip())
            except ValueError:
                raise pytest.UsageError(f"{name} takes {takes}, not {value!r}") from None
    return None


def path_from(folder: Path, *sources: Source) -> Path | None:
    path = first(TEXT, *sources)
    return folder / os.path.expanduser(path) if path else None
