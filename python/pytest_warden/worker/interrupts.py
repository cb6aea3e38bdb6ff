"""Stopping the running test, at its deadline or for the user, so that teardown still runs."""

from __future__ import annotations

import signal
import sys
import threading
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any

import pytest

from pytest_warden import _native
from pytest_warden.worker.evidence import Stacks


class Timeout(pytest.fail.Exception):  # type: ignore[misc,name-defined]
    """Not an ``Exception``, so that a retry loop in the test does not swallow it."""

    ends_worker = True


class Interrupts:
    def __init__(self, link: _native.Link, stacks: Stacks) -> None:
        self.link = link
        self.on_condemned: Callable[[FrameType | None], None] = lambda _: None
        # While the worker has the terminal, the signal is the user's Ctrl-C.
        self.is_at_prompt = False
        self._has_timed_out = False
        self._stacks = stacks
        self._handled: tuple[bool, bool] | None = None
        windows = sys.platform == "win32"
        signal.signal(signal.SIGINT if windows else _native.nudge_signals()[1], self._handle)

    def _handle(self, number: int, frame: FrameType | None) -> None:
        __tracebackhide__ = True
        self.link.answered()
        reason = (self.link.condemned(), self.link.interrupted())
        is_repeat, self._handled = any(reason) and reason == self._handled, reason
        if is_repeat and not self.is_at_prompt:
            return
        if self.is_at_prompt and not is_repeat and self.link.interrupted():
            # pdb would swallow a KeyboardInterrupt.
            pytest.exit("the run was stopped at a pdb prompt")
        if is_repeat or self._has_timed_out or not self.link.condemned():
            raise KeyboardInterrupt
        self._has_timed_out = True
        self._stacks.write("".join(_thread_names()) + "".join(_task_stacks()))
        self.on_condemned(frame)
        raise Timeout("Timeout: interrupted by pytest-warden")


def _thread_names() -> Iterator[str]:
    for thread in threading.enumerate():
        yield f"Name {thread.ident or 0:#x} {thread.name!r}\n"


def task_frames() -> Iterator[tuple[str, list[FrameType]]]:
    """Each task's name and frames, outermost first. A suspended one is on no thread's stack."""
    tasks: Any = sys.modules.get("asyncio.tasks")
    events: Any = sys.modules.get("asyncio.events")
    loop = tasks and events._get_running_loop()
    for task in tasks.all_tasks(loop) if loop else ():
        frames, awaited = [], task.get_coro()
        while frame := getattr(awaited, "cr_frame", None):
            frames.append(frame)
            awaited = awaited.cr_await
        yield task.get_name(), frames


def _task_stacks() -> Iterator[str]:
    """In faulthandler's form."""
    for name, frames in task_frames():
        yield f"Task {name!r} (most recent call first):\n"
        for frame in reversed(frames):
            code = frame.f_code
            yield f'  File "{code.co_filename}", line {frame.f_lineno} in {code.co_name}\n'
