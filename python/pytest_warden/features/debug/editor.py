"""Holding a worker for an editor. debugpy is loaded only once it is this worker's turn."""

from __future__ import annotations

import contextlib
import os
import sys
import threading
from collections.abc import Generator, Iterator
from types import FrameType
from typing import Any

import pytest

from pytest_warden.features.debug import frames
from pytest_warden.features.debug.loopback import LoopbackClient
from pytest_warden.features.debug.messages import Attached, DebugpyFailed, Held, Released
from pytest_warden.worker.context import WorkerContext
from pytest_warden.worker.interrupts import Timeout


@contextlib.contextmanager
def _tracing_restored() -> Iterator[None]:
    """Restores the tracer, or debugpy's would replace coverage's and slow every later test."""
    set_trace, tracer, for_threads = sys.settrace, sys.gettrace(), threading.gettrace()
    set_trace(None)
    threading.settrace(None)
    try:
        yield
    finally:
        sys.settrace = set_trace
        set_trace(tracer)
        threading.settrace(for_threads)


class EditorHold:
    """Holds the worker at a failure or timeout, or from the start, while an editor is attached."""

    def __init__(self, worker: WorkerContext, relay: str, from_start: bool) -> None:
        self._worker, self._relay, self._from_start = worker, relay, from_start
        self._frame_filter = frames.FrameFilter(str(worker.config.rootpath))
        self._debugpy: Any = None
        self._attached: LoopbackClient | None = None

    def _connect_debugpy(self, port: int, token: str) -> None:
        """Unlike ``debugpy.listen``, this opens no port that another user could reach."""
        if self._debugpy is None:
            with pytest.MonkeyPatch.context() as patch:
                patch.setitem(os.environ, "PYDEVD_DISABLE_FILE_VALIDATION", "1")
                import debugpy

                debugpy.configure(subProcess=False)
                debugpy.connect(("127.0.0.1", port), access_token=token)
            self._debugpy = debugpy

    def _join_queue(self, title: str, from_start: bool = False) -> LoopbackClient:
        self._worker.send(Held(title))
        connection = LoopbackClient(self._relay)
        connection.send({"worker": self._worker.number, "title": title, "from_start": from_start})
        return connection

    def _attach(self, connection: LoopbackClient, endpoint: dict[str, Any]) -> bool:
        try:
            self._connect_debugpy(endpoint["port"], endpoint["token"])
        except Exception as error:
            self._worker.send(DebugpyFailed(repr(error)))
            return False
        connection.send("ready")
        if connection.receive() != "attached":
            return False
        self._worker.send(Attached())
        return True

    def _hold(self, title: str, error: BaseException, places: list[frames.Place]) -> None:
        if self._worker.is_interrupted() or not places:
            return
        # Drop the innermost library frames, or the editor would open those.
        last = self._frame_filter.focus(places)[-1]
        places = places[: max(at for at, place in enumerate(places) if place == last) + 1]
        shown = (type(error), error, frames.as_traceback(places))
        with self._worker.clock_stopped():
            if self._attached and self._debugpy.is_client_connected():
                self._debugpy.trigger_exception_handler(shown, as_uncaught=False)
                return
            with contextlib.closing(self._join_queue(title)) as connection:
                if isinstance(endpoint := connection.receive(), dict):
                    with _tracing_restored():
                        if self._attach(connection, endpoint):
                            self._debugpy.trigger_exception_handler(shown, as_uncaught=False)
                        connection.send("done")
                        connection.receive()
            self._worker.send(Released())

    def pytest_exception_interact(
        self, node: pytest.Item | pytest.Collector, call: pytest.CallInfo[None]
    ) -> None:
        if isinstance(node, pytest.Item) and call.excinfo and not self._worker.is_terminating():
            self._worker.send_unlogged_reports()
            what = "failed" if call.when == "call" else f"had an error in {call.when}"
            self._hold(f"{node.nodeid} {what}", *frames.of_error(call.excinfo.value))

    def pytest_warden_hung(self, item: pytest.Item, frame: FrameType | None) -> None:
        error = Timeout("the test has passed its deadline")
        self._hold(f"{item.nodeid} timed out", error, frames.of_hang(frame, item))

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_collection(self) -> Generator[None, object, object]:
        if self._from_start:
            with self._worker.clock_stopped():
                connection = self._join_queue("the tests are about to start", from_start=True)
                endpoint = connection.receive()
                if isinstance(endpoint, dict) and self._attach(connection, endpoint):
                    self._attached = connection
                else:
                    connection.close()
                    self._worker.send(Released())
        return (yield)

    def pytest_unconfigure(self) -> None:
        if self._attached:
            self._attached.send("done")
            self._attached.receive()
            self._attached.close()
