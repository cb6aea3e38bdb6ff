"""Audit hooks that can be switched off. Python cannot remove one, and tests raise many events."""

from __future__ import annotations

import functools
import operator
import sys
from collections.abc import Callable
from typing import Any


def listen(hook: Callable[[str, tuple[Any, ...]], None]) -> Callable[[], None]:
    """Returns the function that puts a call which runs no Python in the hook's place."""
    holder: Any = functools.partial(hook)
    sys.addaudithook(holder)
    return lambda: holder.__setstate__((operator.is_, (), None, None))
