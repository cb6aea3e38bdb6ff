"""Stopping the running test, at its deadline or for the user, so that teardown still runs."""

from __future__ import annotations

import signal
import sys
import threading
from collections.abc import Callable, Iterator
from types import FrameType

import pytest

from pytest_warden import _native
from pytest_warden.runtime import suspended
from pytest_warden.worker.evidence import Stacks


class Timeout(pytest.fail.Exception, SystemExit):  # type: ignore[misc,name-defined]
    """Raised in a test that has missed its deadline.

    It is not an ``Exception``, so that a retry loop in the test does not swallow it. It is a
    ``SystemExit``, because libraries give up their work on that: psycopg cancels its query, and
    asyncio and gevent leave their loops.
    """

    ends_worker = True


class Interrupts:
    """Handles the signal by which the engine stops this worker's test."""

    def __init__(self, link: _native.Link, stacks: Stacks) -> None:
        self.link = link
        self.on_terminating: Callable[[FrameType | None], None] = lambda _: None
        self.is_debugged: Callable[[], bool] = lambda: False
        # While the worker has the terminal, the signal is the user's Ctrl-C.
        self.is_at_prompt = False
        self._has_timed_out = self._was_cancelled = False
        self._stacks = stacks
        self._handled: tuple[bool, bool] | None = None
        windows = sys.platform == "win32"
        signal.signal(signal.SIGINT if windows else _native.worker_signals()[1], self._handle)

    def _handle(self, number: int, frame: FrameType | None) -> None:
        __tracebackhide__ = True
        self.link.answered()
        reason = (self.link.is_terminating(), self.link.is_interrupted())
        is_repeat = any(reason) and reason == self._handled
        self._handled = reason
        # The engine sends each interrupt twice, and the timeout may be cancelled in between.
        if (is_repeat or (self._was_cancelled and not any(reason))) and not self.is_at_prompt:
            return
        if self.is_at_prompt and not is_repeat and self.link.is_interrupted():
            # pdb would swallow a KeyboardInterrupt.
            pytest.exit("the run was stopped at a pdb prompt")
        if is_repeat or self._has_timed_out or not self.link.is_terminating():
            raise KeyboardInterrupt
        if self.is_debugged() and self.link.cancel_timeout():
            self._was_cancelled = True
            self._handled = None
            self._stacks.clear()
            return
        self._has_timed_out = True
        self._stacks.write("".join(_thread_names()) + "".join(_suspended_stacks()))
        self.on_terminating(frame)
        raise Timeout("Timeout: interrupted by pytest-warden")


def _thread_names() -> Iterator[str]:
    for thread in threading.enumerate():
        yield f"Name {thread.ident or 0:#x} {thread.name!r}\n"


def _suspended_stacks() -> Iterator[str]:
    """The stacks of coroutines and greenlets, in faulthandler's format."""
    for name, frames in suspended.all_frames():
        yield f"Task {name!r} (most recent call first):\n"
        for frame in reversed(frames):
            code = frame.f_code
            yield f'  File "{code.co_filename}", line {frame.f_lineno} in {code.co_name}\n'
