"""A worker loads the conftests while the controller does, but delays their side effects.

A conftest that clears a folder or builds a file at import is safe to run after the controller has
run it, as under xdist, but not at the same time.
"""

from __future__ import annotations

from collections.abc import Callable

from pytest_warden import _native
from pytest_warden.runtime import audit


class ConftestBarrier:
    """Holds a worker's first change outside its process until the controller is configured."""

    def __init__(self, link: _native.Link) -> None:
        self._link: _native.Link | None = link
        self._stop_listening: Callable[[], None] = lambda: None

    def hold_changes(self) -> None:
        if self._link:
            self._stop_listening = audit.listen_for_outside_changes(lambda *_: self.wait())

    def wait(self) -> None:
        """Returns once the controller is configured."""
        self._stop_listening()
        link, self._link = self._link, None
        if link:
            link.await_reply()
