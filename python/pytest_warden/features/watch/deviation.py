"""In a worker: noticing that a run is not the whole suite in pytest's own order."""

from __future__ import annotations

import sys
from collections.abc import Generator
from typing import NamedTuple

import pytest

from pytest_warden.protocol.codec import message
from pytest_warden.pytest_api import cache
from pytest_warden.runtime.code_origin import package

_NARROWING_MODULES = ("_pytest.cacheprovider", "_pytest.stepwise")


@message("watch-deviation")
class Deviation(NamedTuple):
    """See ``warden_ui::messages::Deviation``."""

    is_reordered: bool
    is_narrowed: bool


class NarrowingDetector:
    """Finds out whether ``--lf`` or ``--sw`` has left tests out.

    They deselect tests, and ``--lf`` also drops tests from a file's report, and skips whole files.
    """

    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._has_deselected = False
        self._dropped: set[pytest.Item] = set()

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_make_collect_report(
        self,
    ) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
        report = yield
        if self._config.getoption("lf", False):
            self._dropped.update(node for node in report.result if isinstance(node, pytest.Item))
        return report

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        self._dropped.discard(item)

    def pytest_deselected(self, items: list[pytest.Item]) -> None:
        # Only the caller tells these tests from those that -k or -m deselects.
        caller = sys._getframe(1)
        while caller.f_back and package(caller) == "pluggy":
            caller = caller.f_back
        if items and caller.f_globals.get("__name__") in _NARROWING_MODULES:
            self._has_deselected = True

    def is_narrowed(self) -> bool:
        has_dropped = bool(self._dropped) and cache.drops_passed_tests(self._config)
        return self._has_deselected or has_dropped or cache.has_skipped_files(self._config)
