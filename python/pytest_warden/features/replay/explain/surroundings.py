"""In a step: the state of the process that no module's globals hold."""

from __future__ import annotations

import contextlib
import contextvars
import functools
import locale
import logging
import os
import random
import signal
import sys
import threading
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from pytest_warden import _native
from pytest_warden.features.replay.explain.effects import Effects
from pytest_warden.features.replay.explain.state import ABSENT, Change

_SHOWN_BYTES = 200
_FIELDS_OF_A_NEW_LOGGER = {
    "level": 0,
    "handlers": [],
    "filters": [],
    "propagate": True,
    "disabled": False,
}

# For each setting: its kind, its value, and a function that sets it.
_Settings = dict[str, tuple[str, object, Callable[[Any], object] | None]]


class _Text(str):
    """A description, which is shown without quotes."""

    def __repr__(self) -> str:
        return str(self)


def _set_variable(name: str, value: Any) -> None:
    if value is ABSENT:
        del os.environ[name]
    else:
        os.environ[name] = value


def _working_folder() -> str:
    try:
        return os.getcwd()
    except OSError:
        return _Text("a folder that was removed")


def _settings() -> _Settings:
    found: _Settings = {
        "the working folder": ("working folder", _working_folder(), os.chdir),
        "the locale": (
            "setting",
            locale.setlocale(locale.LC_ALL),
            functools.partial(locale.setlocale, locale.LC_ALL),
        ),
        "the recursion limit": ("setting", sys.getrecursionlimit(), sys.setrecursionlimit),
        "logging.disable()": ("logger", logging.root.manager.disable, logging.disable),
    }
    for name, value in os.environ.items():
        if name != "PYTEST_CURRENT_TEST":
            found[f"${name}"] = ("variable", value, functools.partial(_set_variable, name))
    for number in signal.Signals:
        setter = functools.partial(signal.signal, number)
        found[f"the handler of {number.name}"] = ("setting", signal.getsignal(number), setter)
    for variable, value in contextvars.copy_context().items():
        found[f"the context variable {variable.name}"] = ("setting", value, variable.set)
    if decimal := sys.modules.get("decimal"):
        context = decimal.getcontext()
        found.pop("the context variable current_context", None)
        for field in ("prec", "rounding"):
            restore = functools.partial(setattr, context, field)
            found[f"decimal.getcontext().{field}"] = ("setting", getattr(context, field), restore)
    for thread in threading.enumerate():
        found[f"the thread {thread.name!r}"] = ("thread", _Text("running"), None)
    return found


def loggers() -> dict[str, logging.Logger]:
    """Each logger by the call that gets it."""
    named = {
        k: v for k, v in logging.root.manager.loggerDict.items() if isinstance(v, logging.Logger)
    }
    return {"logging.getLogger()": logging.root} | {
        f"logging.getLogger({k!r})": v for k, v in named.items()
    }


def _describe_file(path: Path | None) -> object:
    with contextlib.suppress(OSError):
        if path and path.is_dir():
            return _Text("a folder")
        with open(path or "", "rb") as file:
            start, size = file.read(_SHOWN_BYTES), os.fstat(file.fileno()).st_size
        return start if size == len(start) else _Text(f"{size} bytes, from {start[:40]!r}")
    return ABSENT


class Surroundings:
    """Notes the state when it is made."""

    def __init__(self, effects: Effects, journal: Path) -> None:
        self._effects, self._journal = effects, journal
        self._settings, self._loggers, self._random = _settings(), loggers(), random.getstate()

    def changes(self) -> Iterator[Change]:
        before, now = self._settings, _settings()
        for name, (kind, _, setter) in (before | now).items():
            old, new = (each[name][1] if name in each else ABSENT for each in (before, now))
            if old is not new and (type(old) not in (str, int, _Text) or old != new):
                can_undo = setter and (old is not ABSENT or kind == "variable")
                undo = functools.partial(setter, old) if setter and can_undo else None
                yield Change(kind, name, name[1:] if kind == "variable" else None, old, new, undo)
        for name, logger in loggers().items():
            for field, usual in (
                _FIELDS_OF_A_NEW_LOGGER.items() if name not in self._loggers else ()
            ):
                if (value := getattr(logger, field)) != usual:
                    reset = functools.partial(setattr, logger, field, usual)
                    yield Change("logger", f"{name}.{field}", None, usual, value, reset)
        for path, copy in _native.journal_entries(self._journal):
            old, new = _describe_file(copy), _describe_file(path)
            if old != new or (copy and path.is_file() and copy.read_bytes() != path.read_bytes()):
                name = self._effects.name_of(str(path))
                restore = functools.partial(_native.journal_undo, self._journal, path)
                yield Change("file", name, path.name, old, new, restore)
        if (state := random.getstate()) != self._random:
            old, new = (
                _Text(f"state {zlib.crc32(repr(s).encode()):08x}") for s in (self._random, state)
            )
            yield Change(
                "setting",
                "random's generator",
                None,
                old,
                new,
                lambda: random.setstate(self._random),
            )
