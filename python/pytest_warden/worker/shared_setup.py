"""What ``run_once`` started in this worker, on behalf of the whole run."""

from __future__ import annotations

import contextlib
import traceback
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from pytest_warden.private.session import OutcomeException

if TYPE_CHECKING:
    from pytest_warden.worker.session import Worker


class SharedSetup:
    def __init__(self, worker: Worker) -> None:
        self._worker = worker
        self._teardowns: list[tuple[str, Callable[[], None]]] = []

    @contextlib.contextmanager
    def setting_up(self) -> Iterator[None]:
        __tracebackhide__ = True
        if not self._worker.link.is_owner():
            yield
            return
        since = self._worker.link.now()
        yield
        self._worker.link.donate(since)

    def defer(self, key: str, teardown: Callable[[], None]) -> None:
        if self._worker.link.is_owner():
            self._teardowns.append((key, teardown))
            self._worker.tell("teardown owed", key)

    def drain(self) -> None:
        """Says that this worker runs no more tests, waits until no other does, and tears down.

        What ends a session, such as an exit handler, may remove what other workers still use.
        """
        link = self._worker.link
        # A condemned worker cannot wait, and others may still need what it set up.
        if link.condemned() or self._worker.is_broken:
            link.drained(False)
            return
        link.set_clock(None)
        link.drained(True)
        link.await_reply()
        for key, teardown in reversed(self._teardowns):
            link.set_clock(self._worker.exit_limit)
            link.enter("session teardown")
            error = None
            try:
                teardown()
            except (Exception, OutcomeException):
                error = traceback.format_exc()
            self._worker.tell("teardown done", (key, error))
