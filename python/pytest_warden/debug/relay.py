"""The controller's part in debugging with an editor: the port, and a line for each hold."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import pytest

from pytest_warden import _native
from pytest_warden.controller.text import printable
from pytest_warden.debug.wishes import Wishes

if TYPE_CHECKING:
    from pytest_warden.controller.nodes import Node


class Relay:
    def __init__(self, engine: _native.Engine, wishes: Wishes, say: Callable[..., None]) -> None:
        self._hold, self._say = wishes.hold, say
        try:
            self._relay = _native.Relay(engine, wishes.port, wishes.hold, wishes.from_start)
        except OSError as error:
            raise pytest.UsageError(
                f"cannot listen on 127.0.0.1:{wishes.port} ({error}): "
                "choose another port with --warden-debug-port"
            ) from None
        self.key = self._relay.key

    def pytest_warden_note(self, node: Node, name: str, data: Any) -> None:
        if name == "held":
            text = (
                f"{printable(data)}; worker {node.number} waits {self._hold:g}s "
                f"for a debugger at 127.0.0.1:{self._relay.port}"
            )
            self._say(f"warden: {text}", always=True, yellow=True)
            node.config.hook.pytest_warden_held(text=text)
        elif name == "debugpy failed":
            self._say(f"warden: cannot start debugpy: {printable(data)}", always=True, red=True)

    def pytest_unconfigure(self) -> None:
        self._relay.close()
