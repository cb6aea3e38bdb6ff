"""The controller's part in debugging with an editor: the port, and a notice for each hold."""

from __future__ import annotations

from typing import TYPE_CHECKING

import pytest

from pytest_warden import _native
from pytest_warden.controller.context import Say
from pytest_warden.features.debug.messages import Attached, DebugpyFailed, Held, Released
from pytest_warden.features.debug.settings import DebugSettings
from pytest_warden.protocol.codec import Message
from pytest_warden.runtime.text import printable

if TYPE_CHECKING:
    from pytest_warden.controller.nodes import Node


class Relay:
    """Opens the port for the editor, and tells the user when a worker is waiting."""

    def __init__(self, engine: _native.Engine, chosen: DebugSettings, say: Say) -> None:
        self._hold, self._say = chosen.hold, say
        # The state of each worker's hold, by its number.
        self._holds: dict[int, str | None] = {}
        try:
            self._relay = _native.Relay(engine, chosen.port, chosen.hold, chosen.from_start)
        except OSError as error:
            raise pytest.UsageError(
                f"cannot listen on 127.0.0.1:{chosen.port} ({error}): "
                "choose another port with --warden-debug-port"
            ) from None
        self.key = self._relay.key

    def _announce(self, node: Node, text: str | None) -> None:
        self._holds[node.number] = text
        node.config.hook.pytest_warden_held(text=next(filter(None, self._holds.values()), None))

    def pytest_warden_message(self, node: Node, message: Message) -> None:
        if isinstance(message, Held):
            text = (
                f"{printable(message.title)}; worker {node.number} waits {self._hold:g}s "
                f"for a debugger at 127.0.0.1:{self._relay.port}"
            )
            self._say(f"warden: {text}", always=True, yellow=True)
            self._announce(node, text)
        elif isinstance(message, Attached):
            self._announce(node, "a debugger is attached")
        elif isinstance(message, Released):
            self._announce(node, None)
        elif isinstance(message, DebugpyFailed):
            self._say(
                f"warden: cannot start debugpy: {printable(message.error)}", always=True, red=True
            )

    def pytest_unconfigure(self) -> None:
        self._relay.close()
