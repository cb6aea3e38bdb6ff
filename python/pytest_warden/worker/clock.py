"""Stopping this worker's clock, so that time in a debugger counts against no deadline."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator

from pytest_warden import _native


class Clock:
    """Stops and restarts the deadline clock. Holds can nest, and the engine knows the innermost."""

    def __init__(self, link: Callable[[], _native.Link]) -> None:
        self._link = link
        self._holds: list[tuple[float | None, bool]] = []
        self.held_seconds = 0.0
        self.has_had_debugger = False

    @contextlib.contextmanager
    def stopped(self, limit: float | None = None, for_debugger: bool = True) -> Iterator[None]:
        """Stops the clock for the block. Without a ``limit``, the block has no deadline."""
        link = self._link()
        began = _native.monotonic()
        self._holds.append((limit, for_debugger))
        self.has_had_debugger |= for_debugger
        link.stop_clock(limit, for_debugger)
        try:
            yield
        finally:
            self._holds.pop()
            if self._holds:
                link.stop_clock(*self._holds[-1])
            else:
                link.start_clock()
                self.held_seconds += _native.monotonic() - began
