"""In a worker: deselecting the other shards' tests, after every other plugin's selection."""

from __future__ import annotations

from collections.abc import Generator
from typing import NamedTuple

import pytest

from pytest_warden import _native
from pytest_warden.protocol.codec import message
from pytest_warden.worker.context import WorkerContext


@message("shard assignment")
class Assignment(NamedTuple):
    """From the controller: which part of the suite to run."""

    number: int
    of: int
    timings: dict[bytes, float]


@message("shard suite")
class WholeSuite(NamedTuple):
    """To the controller: the id and parameter digest of every test, before any was deselected."""

    tests: list[tuple[bytes, int]]


@message("shard unaffected")
class Unaffected(NamedTuple):
    """To the controller: the shard's tests that need not run, since no change affects them."""

    ids: list[str]


class Selection:
    """Keeps only this shard's tests."""

    def __init__(self, worker: WorkerContext, assignment: Assignment) -> None:
        self._worker, self._assignment = worker, assignment

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_warden_select(
        self, config: pytest.Config, items: list[pytest.Item]
    ) -> Generator[None]:
        worker, (number, of, timings) = self._worker, self._assignment
        # A group is never split between machines, whether or not it is between workers.
        suite = worker.describe_for_other_machines(items, worker.dist.replace("test", "loadgroup"))
        own = set(_native.shards(suite, timings, of)[number - 1])
        worker.send_whole(WholeSuite([(test.id, test.values) for test in suite.tests]))
        config.hook.pytest_deselected(items=[i for at, i in enumerate(items) if at not in own])
        items[:] = [item for at, item in enumerate(items) if at in own]
        before = list(items)
        result = yield
        if len(items) < len(before):
            remaining = set(items)
            worker.send_whole(Unaffected([i.nodeid for i in before if i not in remaining]))
        return result
