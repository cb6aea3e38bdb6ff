"""Keeping the workers of a replay in step.

A test starts once every start and end that the record has before its own start has happened. So
tests that did not overlap then do not overlap now. A shared file has a byte for each start and end.
"""

from __future__ import annotations

import functools
import mmap
from collections.abc import Generator, Iterable
from pathlib import Path
from time import sleep

import pytest

from pytest_warden.features.replay.record import Attempt
from pytest_warden.worker.context import WorkerContext

_FIRST_PAUSE, _LONGEST_PAUSE = 0.00005, 0.005


class Moments:
    """The starts and ends of the attempts that are replayed, and which of them have happened."""

    def __init__(self, run_folder: Path, attempts: Iterable[Attempt]) -> None:
        self._path = run_folder / "replay-moments"
        moments = sorted(moment for attempt in attempts for moment in (attempt.start, attempt.end))
        self._positions = {moment: at for at, moment in enumerate(moments)}
        self._size = len(moments)
        # Every moment before this position is known to have happened.
        self._reached = 0

    @functools.cached_property
    def _happened(self) -> mmap.mmap:
        with open(self._path, "a+b") as file:
            file.truncate(self._size)
            return mmap.mmap(file.fileno(), self._size)

    def mark(self, *moments: int) -> None:
        for moment in moments:
            self._happened[self._positions[moment]] = 1

    def is_due(self, moment: int) -> bool:
        position = self._positions[moment]
        missing = self._happened.find(b"\0", self._reached, position)
        self._reached = max(self._reached, position) if missing < 0 else missing
        return missing < 0


class Turns:
    """In a worker: holds each test back until it is due."""

    def __init__(self, worker: WorkerContext, attempts: dict[pytest.Item, Attempt]) -> None:
        self._worker, self._attempts = worker, attempts
        self._moments = Moments(worker.run_folder, attempts.values())

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        attempt, pause = self._attempts[item], _FIRST_PAUSE
        if not self._moments.is_due(attempt.start):
            with self._worker.clock_stopped(for_debugger=False):
                while not (self._moments.is_due(attempt.start) or self._worker.is_run_stopped()):
                    sleep(pause)
                    pause = min(pause * 1.5, _LONGEST_PAUSE)
        self._moments.mark(attempt.start)
        try:
            return (yield)
        finally:
            self._moments.mark(attempt.end)
