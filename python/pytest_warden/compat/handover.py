"""What a plugin knew in the only worker, kept by the controller for that worker's replacement."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import pytest

from pytest_warden.private import hooks

if TYPE_CHECKING:
    from pytest_warden.controller.nodes import Node
    from pytest_warden.worker.session import Worker as WorkerSession

_KEY = "warden_handover"


def keep(worker: WorkerSession, name: str, value: object) -> None:
    """Adds a value, made of built-in types, to what each later worker gets from ``kept``."""
    worker.tell(_KEY, (name, value))


def kept(worker: WorkerSession, name: str) -> list[Any]:
    """The values that earlier workers have kept under the name, oldest first."""
    return list(worker.input.get("workerinput", {}).get(_KEY, {}).get(name, ()))


def leave_to_replacement(worker: WorkerSession, plugin: object, names: Iterable[str]) -> None:
    """In a condemned worker: drops the plugin's hooks, unless no worker will follow."""
    if plugin and worker.is_single and not worker.link.is_run_stopped():
        hooks.remove(worker.config, plugin, names)


class Controller:
    """Holds the values, and gives them to each new worker."""

    def __init__(self, config: pytest.Config) -> None:
        self._values: dict[str, list[Any]] = {}

    def pytest_warden_note(self, name: str, data: Any) -> None:
        if name == _KEY:
            self._values.setdefault(data[0], []).append(data[1])

    def pytest_configure_node(self, node: Node) -> None:
        node.workerinput[_KEY] = self._values
