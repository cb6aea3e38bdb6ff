"""Ending a fork. Freeing each object would first copy the page that it shares with the others."""

from __future__ import annotations

import atexit
import contextlib
import gc
import inspect
import io
import sys
import threading
from typing import NoReturn

from pytest_warden import _native


def exit_without_freeing(finalise: bool) -> NoReturn:
    """Does all else that Python does at exit. ``finalise`` covers what is not frozen."""
    threading._shutdown()  # type: ignore[attr-defined]
    atexit._run_exitfuncs()
    objects = gc.get_objects() if finalise else []
    kinds = {id(kind): kind for kind in map(type, objects)}
    wanted = {key for key, kind in kinds.items() if _has_finaliser(kind)}
    finalisable = [obj for obj in objects if id(type(obj)) in wanted]
    files = [obj for obj in finalisable if issubclass(type(obj), io.IOBase)]
    for obj in finalisable:
        if not issubclass(type(obj), io.IOBase) and not inspect.isgenerator(obj):
            with contextlib.suppress(Exception):
                obj.__del__()
    # Closed in the wrong order, a text file would lose what it has not passed to its buffer.
    for file in (*files, sys.stdout, sys.stderr):
        with contextlib.suppress(Exception):
            file.flush()
    _native.exit_process()


def _has_finaliser(kind: type) -> bool:
    return any("__del__" in vars(base) for base in kind.__mro__)
