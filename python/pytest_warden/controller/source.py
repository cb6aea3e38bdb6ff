"""The interface between the reporters and a run's events."""

from __future__ import annotations

from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:
    from pytest_warden import _native
    from pytest_warden.controller.nodes import Node


class EventSource(Protocol):
    """Gives a run's events, and takes the answers to them.

    A live run is one. A file of events is another, which ignores the answers.
    """

    @property
    def run_id(self) -> str: ...

    @property
    def received_signal(self) -> str | None:
        """The name of the first signal that has interrupted the run."""

    def wait(self, timeout: float | None) -> list[_native.Event] | None:
        """The next events, or none after the timeout. ``None`` if they have ended too early."""

    def configure_worker(self, node: Node) -> None: ...

    def keep_for_workers(self, payload: bytes) -> None:
        """Adds an encoded message to the input of every later worker."""

    def give_up_set_up(self, set_up: str, limit: float | None, reason: str) -> None: ...

    def lend_terminal(self, worker: int) -> None: ...

    def close_lost_attempt(
        self, worker: int, reports: list[_native.PhaseReport], wants_retry: bool
    ) -> None: ...

    def request_estimate(self) -> None: ...

    def stop(self) -> None: ...

    def interrupt(self) -> None: ...

    def close(self) -> None:
        """Called once the last event has been handled."""
