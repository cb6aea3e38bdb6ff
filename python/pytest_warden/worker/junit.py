"""Forwarding to the controller what tests and plugins pass directly to pytest's JUnit writer."""

from __future__ import annotations

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, Literal

import pytest

from pytest_warden.protocol import wire
from pytest_warden.protocol.messages import JunitEntry


class Junit:
    """Stands in for the JUnit writer. ``own`` is the worker's real one, if it has one."""

    def __init__(self, config: pytest.Config, send: Callable[[JunitEntry], None], own: Any) -> None:
        self.family = config.getini("junit_family").replace("legacy", "xunit1")
        self._send, self._own = send, own

    def __getattr__(self, name: str) -> Any:
        if name.startswith(("pytest_", "_")):
            raise AttributeError(name)
        return getattr(self._own, name)

    def add_global_property(self, name: str, value: object) -> None:
        __tracebackhide__ = True
        if not isinstance(name, str):
            raise TypeError(f"name parameter needs to be a string, but {type(name).__name__} given")
        if self._own:
            self._own.add_global_property(name, value)
        self._send(JunitEntry("suite", name, wire.describe(value, str)))

    def node_reporter(self, nodeid: object) -> object:
        def forward(
            kind: Literal["add_attribute", "add_property"],
        ) -> Callable[[str, object], None]:
            def add(name: str, value: object) -> None:
                if self._own:
                    getattr(self._own.node_reporter(nodeid), kind)(name, value)
                self._send(JunitEntry(kind, name, wire.describe(value, str)))

            return add

        return SimpleNamespace(
            add_attribute=forward("add_attribute"), add_property=forward("add_property")
        )
