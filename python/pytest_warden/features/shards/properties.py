"""Keeping ``record_testsuite_property`` values for the merge, in a shard without ``--junitxml``."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import pytest

from pytest_warden.protocol import wire
from pytest_warden.protocol.codec import message
from pytest_warden.pytest_api import hooks
from pytest_warden.worker.context import WorkerContext


@message("shard property")
class SuiteProperty(NamedTuple):
    """To the controller: one call of ``record_testsuite_property``."""

    name: str
    value: str


class PropertySender:
    """Wraps pytest's fixture, which discards the values when there is no JUnit file."""

    def __init__(self, worker: WorkerContext) -> None:
        self._worker = worker

    @pytest.hookimpl(tryfirst=True)
    def pytest_fixture_setup(self, fixturedef: Any) -> None:
        if fixturedef.argname != "record_testsuite_property" or hooks.is_foreign(fixturedef.func):
            return
        original = fixturedef.func

        def fixture(request: pytest.FixtureRequest) -> Callable[[str, object], None]:
            check_arguments = original(request)

            def record(name: str, value: object) -> None:
                __tracebackhide__ = True
                check_arguments(name, value)
                self._worker.send(SuiteProperty(name, wire.describe(value, str)))

            return record

        fixturedef.func = fixture
