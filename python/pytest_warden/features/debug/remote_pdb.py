"""pdb in a worker: it borrows the controller's own terminal, so that line editing works."""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Generator
from typing import Any

import pytest

from pytest_warden.protocol import wire
from pytest_warden.pytest_api import capture, debugging
from pytest_warden.runtime import audit
from pytest_warden.runtime.files import redirect
from pytest_warden.worker.context import WorkerContext


class RemotePdb:
    def __init__(self, worker: WorkerContext, hold: float) -> None:
        self._worker, self._config, self._hold = worker, worker.config, hold
        self._loan: contextlib.ExitStack | None = None
        self._returns = _Returns(self)
        self._quit = False
        self._post_mortem = debugging.take_over_post_mortem(self._config)
        audit.listen(["pdb.Pdb"], debugging.before_each_prompt(self._config, self._insist))

    def _insist(self) -> None:
        if not self._borrow():
            pytest.exit("Quitting debugger")

    def _borrow(self) -> bool:
        from pytest_warden.runtime import terminal_sharing

        worker = self._worker
        if self._loan or worker.is_in_tests_fork():
            return True
        with contextlib.ExitStack() as loan:
            loan.enter_context(worker.clock_stopped())
            if (key := worker.borrow_terminal()) is None:
                return False
            loan.callback(lambda: worker.return_terminal(self._quit))
            lent = terminal_sharing.take(wire.unpack(key))
            if sys.platform != "win32" and os.isatty(lent[0]):
                import termios

                # LoopbackClient editing that is broken into may leave the terminal without its echo.
                modes = termios.tcgetattr(terminal := os.dup(lent[0]))
                loan.callback(os.close, terminal)
                loan.callback(termios.tcsetattr, terminal, termios.TCSANOW, modes)
            if not os.isatty(lent[0]):
                # Nobody may be there to answer, and any input may be for other prompts.
                loan.enter_context(worker.clock_stopped(self._hold))
                sys.__stdin__._CHUNK_SIZE = 1  # type: ignore[union-attr]
            for standard, fd in enumerate(lent):
                loan.callback(self._swap, standard, self._swap(standard, fd), close=True)
            self._loan = loan.pop_all()
        if not self._config.pluginmanager.is_registered(self._returns):
            self._config.pluginmanager.register(self._returns)
        return True

    def _swap(self, standard: int, fd: int, close: bool = False) -> int:
        """Puts ``fd`` where uncaptured data goes, and returns a copy of what was there."""
        for stream in filter(None, (sys.__stdout__, sys.__stderr__)):
            with contextlib.suppress(OSError, ValueError):
                stream.flush()
        outer = capture.uncaptured(self._config, standard)
        former = os.dup(outer)
        redirect(fd, [outer, standard] if os.path.sameopenfile(outer, standard) else [outer])
        os.close(fd)
        if close:
            os.close(former)
        return former

    def give_back(self, error: BaseException | None = None) -> None:
        loan, self._loan = self._loan, None
        self._quit |= isinstance(error, pytest.exit.Exception)
        if loan:
            loan.close()

    def pytest_exception_interact(self, node: Any, call: Any, report: Any) -> None:
        if self._post_mortem and self._borrow():
            try:
                self._post_mortem(node, call, report)
            finally:
                self.give_back(sys.exc_info()[1])


class _Returns:
    """Registered at the first prompt, so that a run without one pays for no hook."""

    def __init__(self, remote_pdb: RemotePdb) -> None:
        self._give_back = remote_pdb.give_back

    def pytest_leave_pdb(self) -> None:
        self._give_back()

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self) -> Generator[None, Any, Any]:
        """The user may have stepped past the end of the test."""
        self._give_back()
        return (yield)

    def pytest_collection_finish(self) -> None:
        self._give_back()

    def pytest_keyboard_interrupt(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        self._give_back(excinfo.value)
