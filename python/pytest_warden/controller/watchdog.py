"""Deadlines for the project's own code in the controller, where no keeper can end it."""

from __future__ import annotations

import atexit
import contextlib
import faulthandler
import functools
import os
import signal
import sys
import threading
import traceback
from collections.abc import Callable, Generator, Iterator
from typing import Any

import pytest

from pytest_warden.private import hooks


class _Overdue(BaseException):
    pass


@contextlib.contextmanager
def backstop(limit: float | None) -> Iterator[None]:
    """Prints every stack and exits with 1, even if the GIL is held. The keepers do the rest."""
    if not limit:
        yield
        return
    stderr = os.dup(2)
    faulthandler.dump_traceback_later(min(limit, 1e6), file=stderr, exit=True)
    try:
        yield
    finally:
        faulthandler.cancel_dump_traceback_later()
        os.close(stderr)


def bound_exit(limit: float) -> None:
    """For a non-daemon thread or an ``atexit`` handler that a conftest left in the controller."""
    faulthandler.dump_traceback_later(min(limit, 1e6), file=2, exit=True)
    atexit.register(sys.stdout.flush)


def bound_conftests(config: pytest.Config, limit: float, overdue: Callable[[str], None]) -> None:
    """A hook that overruns is left behind, so that the summary and JUnit are still written."""
    if threading.current_thread() is not threading.main_thread():
        return
    for name in ("pytest_sessionfinish", "pytest_terminal_summary", "pytest_unconfigure"):
        for hook in hooks.foreign(config, name):
            code = getattr(hook.function, "__code__", None)
            if code and os.path.basename(code.co_filename) == "conftest.py":
                guard = functools.partial(_deadline, name, limit, overdue)
                bound = _bound_wrapper if hook.wrapper or hook.hookwrapper else _bound
                hook.function = functools.partial(bound, hook.function, guard)


Guard = Callable[[], contextlib.AbstractContextManager[None]]


def _bound(function: Callable[..., object], guard: Guard, *args: object) -> object:
    with guard():
        return function(*args)
    return None


def _bound_wrapper(
    function: Callable[..., Generator[None, Any, Any]], guard: Guard, *args: object
) -> Generator[None, Any, Any]:
    inner = function(*args)
    with guard():
        next(inner)
    try:
        result = yield
        resume = functools.partial(inner.send, result)
    except BaseException as error:
        result, resume = None, functools.partial(inner.throw, error)
    with guard():
        try:
            resume()
        except StopIteration as end:
            result = end.value
    return result


@contextlib.contextmanager
def _deadline(name: str, limit: float, overdue: Callable[[str], None]) -> Iterator[None]:
    main = threading.get_ident()

    def interrupt() -> None:
        if sys.platform == "win32":
            signal.raise_signal(signal.SIGINT)
        else:
            signal.pthread_kill(main, signal.SIGINT)

    def handle(*_: object) -> None:
        raise _Overdue if fired.is_set() else KeyboardInterrupt

    fired = threading.Event()
    timer = threading.Timer(min(limit, 1e6), lambda: (fired.set(), interrupt()))  # type: ignore[func-returns-value]
    former = signal.signal(signal.SIGINT, handle)
    timer.start()
    try:
        with backstop(limit * 2):
            yield
    except _Overdue as error:
        frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename != __file__]
        stack = "".join(traceback.format_list(frames))
        overdue(f"Timeout: {name} in the controller exceeded {limit:g}s\n{stack}")
    finally:
        timer.cancel()
        timer.join()
        signal.signal(signal.SIGINT, former)
