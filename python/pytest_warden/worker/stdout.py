"""Hiding a worker's standard output while it runs hooks whose output has been seen elsewhere."""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Callable, Generator, Iterator

import pytest

from pytest_warden import _native
from pytest_warden.pytest_api import capture, hooks

REPORT_HOOKS = ("pytest_runtest_logstart", "pytest_runtest_logreport", "pytest_runtest_logfinish")


class Stdout:
    """Points the descriptors that lead to the controller at the null device, and back."""

    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        # Bound now, because a fixture's fake ``os`` is still in place when its test is reported.
        self._open, self._dup, self._dup2, self._close = os.open, os.dup, os.dup2, os.close
        self._null = os.devnull, os.O_WRONLY
        self._shown: int | None = None

    def hide(self) -> None:
        # A test may have closed the descriptors, or used them all up.
        with contextlib.suppress(OSError):
            if self._shown is None:
                shown = self._dup(capture.uncaptured(self._config, 1))
                self._shown = shown if sys.platform == "win32" else _native.move_to_high_fd(shown)
                self._redirect(self._open(*self._null))

    def show(self) -> None:
        if (shown := self._shown) is not None:
            self._shown = None
            self._redirect(shown)

    def _redirect(self, source: int) -> None:
        with contextlib.suppress(AttributeError, OSError, ValueError):
            sys.__stdout__.flush()  # type: ignore[union-attr]
        for target in capture.uncaptured_copies(self._config):
            self._dup2(source, target, inheritable=target == 1)
        self._close(source)

    @contextlib.contextmanager
    def hidden(self) -> Iterator[None]:
        self.hide()
        try:
            yield
        finally:
            with contextlib.suppress(OSError):
                self.show()


class _AroundReportHooks:
    """A plugin that wraps each report hook in a context manager."""

    def __init__(self, scope: Callable[[], contextlib.AbstractContextManager[object]]) -> None:
        self._scope = scope

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_logreport(self) -> Generator[None, object, object]:
        with self._scope():
            return (yield)

    pytest_runtest_logstart = pytest_runtest_logfinish = pytest_runtest_logreport


def around_report_hooks(
    config: pytest.Config, scope: Callable[[], contextlib.AbstractContextManager[object]]
) -> None:
    """Calls the report hooks inside ``scope``, if any plugin but pytest and warden has them."""
    config.pluginmanager.register(plugin := _AroundReportHooks(scope))
    hooks.remove(config, plugin, [name for name in REPORT_HOOKS if not hooks.foreign(config, name)])
