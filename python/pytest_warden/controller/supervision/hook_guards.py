"""Wrapping hook implementations, so that pytest carries on after one has been interrupted."""

from __future__ import annotations

import contextlib
import functools
import inspect
from collections.abc import Callable, Generator, Iterator
from types import CodeType
from typing import cast

import pluggy
import pytest

from pytest_warden.controller.supervision import frames

# These hooks run once, so a wrapper costs nothing per test. An interrupt that escaped from one of
# them would keep pytest from writing the summary and JUnit.
_GUARDED_HOOKS = (
    "pytest_load_initial_conftests",
    "pytest_configure",
    "pytest_sessionstart",
    "pytest_report_header",
    "pytest_keyboard_interrupt",
    "pytest_internalerror",
    "pytest_sessionfinish",
    "pytest_terminal_summary",
    "pytest_unconfigure",
)

Guard = Callable[[], contextlib.AbstractContextManager[None]]
_Wrapper = Generator[None, object, object]


def install(
    config: pytest.Config, guard: Callable[[CodeType], contextlib.AbstractContextManager[None]]
) -> None:
    """Runs the conftests' and plugins' start and end hooks inside ``guard``. Safe to repeat."""
    for name in _GUARDED_HOOKS:
        for hook in getattr(config.pluginmanager.hook, name).get_hookimpls():
            # A guarded function is a partial, which has no code of its own.
            code = getattr(hook.function, "__code__", None)
            # The config's own implementation of the first hook imports the conftests.
            if code and (
                hook.plugin is config or frames.is_foreign(hook.function.__module__ or "", code)
            ):
                call = _call_wrapper if hook.wrapper or hook.hookwrapper else _call
                guarded = functools.partial(call, hook.function, functools.partial(guard, code))
                hook.function = functools.update_wrapper(guarded, hook.function, updated=())


def disable(config: pytest.Config, code: CodeType) -> None:
    """Turns off the hook implementation with this code, which would hang again at its next call."""
    for hook in _implementations(config):
        if getattr(hook.function, "__code__", None) is code:
            skip = _skip_wrapper if inspect.isgeneratorfunction(hook.function) else _skip
            hook.function = skip  # type: ignore[misc]


def _implementations(config: pytest.Config) -> Iterator[pluggy.HookImpl]:
    for caller in list(vars(config.pluginmanager.hook).values()):
        yield from caller.get_hookimpls()


def _skip(*_: object) -> None:
    pass


def _skip_wrapper(*_: object) -> _Wrapper:
    return (yield)


def _call(function: Callable[..., object], guard: Guard, *args: object) -> object:
    __tracebackhide__ = True
    with guard():
        return function(*args)
    return None


def _call_wrapper(function: Callable[..., object], guard: Guard, *args: object) -> _Wrapper:
    """Guards the parts before and after a wrapper's ``yield``, but not the hooks in between."""
    __tracebackhide__ = True
    wrapper, has_yielded = cast(_Wrapper, function(*args)), False
    with guard():
        try:
            next(wrapper)
        except StopIteration:
            # pluggy reports a wrapper that does not yield.
            return None
        has_yielded = True
    if not has_yielded:
        return (yield)
    try:
        result = yield
    except BaseException as error:
        with guard():
            return _finish(functools.partial(wrapper.throw, error))
        raise
    with guard():
        return _finish(functools.partial(wrapper.send, result))
    return result


def _finish(resume: Callable[[], None]) -> object:
    __tracebackhide__ = True
    try:
        resume()
    except StopIteration as end:
        return end.value
    raise RuntimeError("a hook wrapper has a second yield")
