"""Tells the engine what each test needs, and the test what it holds."""

from __future__ import annotations

from collections.abc import Generator

import pytest

from pytest_warden.config import marks
from pytest_warden.config.settings import MAX_WORKERS
from pytest_warden.controller.context import ControllerContext
from pytest_warden.features.resources import capacities, declarations
from pytest_warden.features.resources.held import HELD
from pytest_warden.protocol.engine import Demands
from pytest_warden.worker.context import WorkerContext


def pytest_warden_controller_start(controller: ControllerContext) -> None:
    capacities.read(controller.config)


def pytest_warden_worker_start(worker: WorkerContext) -> None:
    worker.config.pluginmanager.register(_Reader(worker))


class _Reader:
    """Reads the needs of the tests that will run."""

    def __init__(self, worker: WorkerContext) -> None:
        self._worker = worker

    @pytest.hookimpl(trylast=True)
    def pytest_warden_select(self, config: pytest.Config, items: list[pytest.Item]) -> None:
        demands = Demands(capacities.read(config), {}, {})
        for item in items:
            if declarations.has_fixture_needs or marks.may_have(item, _MARKS):
                if (amounts := declarations.amounts(item)) and not _is_skipped(item):
                    _check(item, amounts, demands.capacities)
                    demands.amounts[item] = amounts
                if (cores := declarations.cores(item)) > 1:
                    demands.cores[item] = min(cores, MAX_WORKERS)
        self._worker.declare(demands)
        if demands.capacities or declarations.has_fixture_needs:
            config.pluginmanager.register(_Holder(self._worker))


_MARKS = ("warden_resource", "warden_cpus")


def _is_skipped(item: pytest.Item) -> bool:
    """A machine that lacks a resource can skip its tests. A condition in a string is not run."""
    conditions = (it for mark in item.iter_markers("skipif") for it in mark.args)
    return bool(item.get_closest_marker("skip")) or any(it is True for it in conditions)


def _check(item: pytest.Item, amounts: dict[str, int], capacity_of: dict[str, int]) -> None:
    for name, amount in amounts.items():
        if name not in capacity_of:
            known = f" (declared: {', '.join(capacity_of)})" if capacity_of else ""
            raise pytest.UsageError(
                f"{item.nodeid} needs the resource {name!r}, which is not declared{known}: "
                "give its capacity with --warden-resource=NAME=CAPACITY"
            )
        if amount > capacity_of[name]:
            raise pytest.UsageError(
                f"{item.nodeid} needs {amount} of the resource {name!r}, "
                f"whose capacity is {capacity_of[name]}"
            )


class _Holder:
    """Notes each test's slots before any of its code runs, which may be in a fork."""

    def __init__(self, worker: WorkerContext) -> None:
        self._worker = worker
        self._held: dict[str, tuple[int, ...]] = {}

    # Not first, because a replayed test must wait for its turn before it takes slots.
    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        has_needs = declarations.amounts(item) or marks.may_have(item, ("warden_lock",))
        item.stash[HELD] = self._held = self._worker.held_slots() if has_needs else {}
        return (yield)

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(
        self, fixturedef: pytest.FixtureDef[object]
    ) -> Generator[None, object, object]:
        """A fixture that a test asks for while it runs comes too late for the schedule."""
        __tracebackhide__ = True
        try:
            return (yield)
        finally:
            # Afterwards, because pytest expects a fixture that it has begun to have a result.
            self._require(fixturedef)

    def _require(self, fixturedef: pytest.FixtureDef[object]) -> None:
        for name, amount in declarations.of_fixture(fixturedef.func):
            if len(self._held.get(name, ())) < amount:
                raise pytest.fail.Exception(
                    f"the fixture {fixturedef.argname!r} needs {amount} of {name!r}, but this test "
                    "asked for it at run time: name the fixture as an argument, or mark the test "
                    "with warden_resource",
                    pytrace=False,
                ) from None
