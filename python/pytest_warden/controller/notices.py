"""The wording of the events that change no result."""

from __future__ import annotations

import time

import pytest

from pytest_warden import _native
from pytest_warden.controller.display import Display
from pytest_warden.controller.nodes import Node
from pytest_warden.controller.stacks import Stacks, StackStyle
from pytest_warden.controller.summary import Summary
from pytest_warden.runtime.files import as_text
from pytest_warden.runtime.text import printable


class Notices:
    """Prints each at once, or leaves it for the summary."""

    def __init__(
        self, config: pytest.Config, display: Display, summary: Summary, style: StackStyle
    ) -> None:
        self._config, self._say, self._summary, self._style = config, display.say, summary, style

    def interrupted(self, node: Node) -> None:
        if node.attempt:
            text = f"warden: {printable(node.attempt.nodeid)} was interrupted"
            self._say(text, always=True, yellow=True)

    def replaced(self, event: _native.WorkerReplaced) -> None:
        if event.tests_left:
            self._say(
                f"warden: worker {event.worker} didn't finish its batch "
                f"({event.tests_left} test(s) left) -- recreating a fresh worker to pick them up"
            )

    def slow(self, node: Node, seconds: float) -> None:
        if node.attempt:
            text = f"has been running for {seconds:.0f}s on worker {node.number}"
            self._say(f"warden: {printable(node.attempt.nodeid)} {text}", always=True, yellow=True)

    def stacks(self, dumps: list[tuple[Node, bytes]]) -> None:
        self._say(f"warden: {len(dumps)} test(s) running", always=True, bold=True)
        for node, dump in dumps:
            if attempt := node.attempt:
                age = time.time() - attempt.began
                title = f"worker {node.number} -> {printable(attempt.nodeid)}, for {age:.1f}s"
                lines = Stacks(as_text(dump)).lines(self._style)
                self._say("\n".join([title, *lines]), always=True)

    def node_changed(self, event: _native.NodeChanged) -> None:
        is_warning = event.is_warning
        self._say(f"warden: {printable(event.text)}", always=is_warning, yellow=is_warning)
        if is_warning:
            self._summary.warnings.append(event.text)

    def fork_declined(self, event: _native.ForkDeclined) -> None:
        if event.cost is None and self._config.getoption("verbose", 0) < 1:
            return
        price = f", which cost about {event.cost:.1f}s" if event.cost else ""
        advice = (
            "Move that into a fixture"
            if event.in_project
            else "If that is your code's doing, move it into a fixture"
        )
        self._summary.notes.append(
            f"warden: each worker loaded the suite for itself{price}, because "
            f"{printable(event.reason)}. {advice}, or pass --warden-start=fork if workers may "
            "share it."
        )
