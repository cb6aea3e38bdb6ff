"""Ending a worker with as few visits to its objects as possible. In a fork, each copies a page."""

from __future__ import annotations

import atexit
import contextlib
import gc
import io
import sys
import threading
import types
from typing import Any, NoReturn

import pytest

from pytest_warden import _native

_CONTAINERS = (dict, list, tuple, set, frozenset)


def promotions() -> int:
    """How many collections have moved objects into the oldest generation."""
    return sum(generation["collections"] for generation in gc.get_stats()[1:])


def spare_last_collection(promotions_at_fork: int) -> None:
    """Makes pytest's last garbage collection cheap, where it could have nothing to report.

    After the session, pytest collects all garbage, to report what finalisers raise. If every object
    made since the fork is still young, and none has a finaliser, nothing can raise.
    """
    if promotions() == promotions_at_fork:
        young = _finalisable(gc.get_objects(0) + gc.get_objects(1))
        if not young:
            gc.collect(1)
            gc.freeze()


def exit_in_full(config: pytest.Config) -> NoReturn:
    """Shuts Python down, which collects garbage four times.

    The callers' frames keep the collected tests alive to the end, so the collector can skip them.
    """
    _native.untrack(config, _holds_tests)
    _native.exit_interpreter()


def _holds_tests(kind: type) -> bool:
    is_container = any(kind is container for container in _CONTAINERS)
    return is_container or any(str(it.__module__).startswith("_pytest.") for it in kind.__mro__)


def exit_without_freeing(finalise: bool) -> NoReturn:
    """Exits after all of Python's usual steps, except for freeing objects."""
    threading._shutdown()  # type: ignore[attr-defined]
    atexit._run_exitfuncs()
    finalisable = _finalisable(gc.get_objects()) if finalise else []
    files = [obj for obj in finalisable if issubclass(type(obj), io.IOBase)]
    for obj in finalisable:
        if not issubclass(type(obj), io.IOBase):
            with contextlib.suppress(Exception):
                obj.__del__()
    # Closed in the wrong order, a text file would lose what it has not passed to its buffer.
    for file in (*files, sys.stdout, sys.stderr):
        with contextlib.suppress(Exception):
            file.flush()
    _native.exit_process()


def _finalisable(objects: list[Any]) -> list[Any]:
    kinds = {id(kind): kind for kind in map(type, objects)}
    wanted = {key for key, kind in kinds.items() if _has_finaliser(kind)}
    return [obj for obj in objects if id(type(obj)) in wanted]


def _has_finaliser(kind: type) -> bool:
    """Whether objects of this type need finalising at exit.

    In-memory files have nothing to flush, and pytest's own generators are still running.
    """
    is_inert = kind in (types.GeneratorType, io.StringIO, io.BytesIO)
    return not is_inert and any("__del__" in vars(base) for base in kind.__mro__)
