"""Objects passed to ``pytest.main()``: what they record in a worker goes back to their caller."""

from __future__ import annotations

import pickle
from typing import Any, NamedTuple

import pytest

from pytest_warden.protocol.codec import Message, message
from pytest_warden.worker.context import WorkerContext

# For each attribute: its pickle, or its identity and size if it cannot be pickled.
State = dict[str, object]


@message("plugin object")
class ChangedAttribute(NamedTuple):
    """An attribute that a worker has changed, in the plugin object of this number."""

    number: int
    name: str
    state: object


def _plugin_objects(config: pytest.Config) -> list[object]:
    plugins = config.invocation_params.plugins or ()
    return [plugin for plugin in plugins if not isinstance(plugin, (str, type(pytest)))]


def _state(plugin: object) -> State:
    def fingerprint(value: object) -> object:
        try:
            return pickle.dumps(value)
        except Exception:
            return id(value), isinstance(value, (list, dict, set)) and len(value)

    return {name: fingerprint(value) for name, value in getattr(plugin, "__dict__", {}).items()}


class Worker:
    """Tells the controller which attributes have changed here."""

    def __init__(self, worker: WorkerContext) -> None:
        self._worker = worker
        self._before = [(plugin, _state(plugin)) for plugin in _plugin_objects(worker.config)]

    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self) -> None:
        for number, (plugin, before) in enumerate(self._before):
            for name, value in _state(plugin).items():
                if value != before.get(name):
                    self._worker.send_whole(ChangedAttribute(number, name, value))


class Controller:
    """Copies the changed attributes to the caller's objects, and warns where that fails."""

    def __init__(self, config: pytest.Config) -> None:
        self._plugins = _plugin_objects(config)
        self._before = list(map(_state, self._plugins))
        self._changes: dict[tuple[int, str], list[object]] = {}
        self._not_copied: list[str] = []

    def pytest_warden_message(self, message: Message) -> None:
        if isinstance(message, ChangedAttribute):
            self._changes.setdefault((message.number, message.name), []).append(message.state)

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self) -> None:
        states = list(map(_state, self._plugins)) if self._changes else []
        for (number, name), values in self._changes.items():
            plugin, value = self._plugins[number], values[0]
            # The plugin's hooks in the controller have already changed this attribute.
            if states[number].get(name) != self._before[number].get(name):
                continue
            if isinstance(value, bytes) and len(set(values)) == 1:
                _update(plugin, name, pickle.loads(value))
            else:
                self._not_copied.append(f"{type(plugin).__name__}.{name}")

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        for name in self._not_copied:
            text = f"warden: warning: what the workers put into {name} could not be copied back"
            terminalreporter.write_line(text, yellow=True)


def _update(plugin: object, name: str, value: Any) -> None:
    """Updates a container in place, because the caller may hold a reference to it."""
    own: Any = getattr(plugin, name, None)
    if type(own) is type(value) is list:
        own[:] = value
    elif type(own) is type(value) and isinstance(own, (dict, set)):
        own.clear()
        own.update(value)
    else:
        setattr(plugin, name, value)
