"""In a worker: deselecting the other shards' tests, once every plugin has had its say."""

from __future__ import annotations

from collections.abc import Generator
from typing import TYPE_CHECKING

import pytest

from pytest_warden import _native, wire
from pytest_warden.worker.suite import Suite

if TYPE_CHECKING:
    from pytest_warden.worker.session import Worker


class Selection:
    def __init__(self, worker: Worker) -> None:
        self._worker = worker

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(
        self, config: pytest.Config, items: list[pytest.Item]
    ) -> Generator[None]:
        result = yield
        given, link = self._worker.input, self._worker.link
        number, count = given["shard"]
        suite = Suite(self._worker, items, given["dist"].replace("test", "loadgroup"))
        timings = wire.unpack((link.folder / "timings").read_bytes())
        own = set(_native.shards(suite, timings, count)[number - 1])
        # Not through `tell`, which would cut a long list's texts.
        link.note(wire.pack(("shard of", [test[:2] for test in suite.tests])))
        config.hook.pytest_deselected(items=[i for at, i in enumerate(items) if at not in own])
        items[:] = [item for at, item in enumerate(items) if at in own]
        return result
