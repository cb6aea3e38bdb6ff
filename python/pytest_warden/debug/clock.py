"""Stopping this worker's clock, so that time in a debugger counts against no deadline."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from time import perf_counter
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pytest_warden.worker.session import Worker


class Clock:
    def __init__(self, worker: Worker) -> None:
        self._worker = worker
        self._holds: list[tuple[float | None, bool]] = []
        self.held_seconds = 0.0

    @contextlib.contextmanager
    def stopped(self, limit: float | None = None, for_debugger: bool = True) -> Iterator[None]:
        """Without a ``limit``, something else must end the hold."""
        link, began = self._worker.link, perf_counter()
        self._holds.append((limit, for_debugger))
        link.stop_clock(limit, for_debugger)
        try:
            yield
        finally:
            self._holds.pop()
            if self._holds:
                link.stop_clock(*self._holds[-1])
            else:
                link.start_clock()
                self.held_seconds += perf_counter() - began
