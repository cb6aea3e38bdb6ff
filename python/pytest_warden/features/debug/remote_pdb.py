"""pdb in a worker: it borrows the controller's own terminal, so that line editing works."""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Generator

import pytest

from pytest_warden.protocol import wire
from pytest_warden.pytest_api import capture, debugging
from pytest_warden.runtime import audit
from pytest_warden.runtime.files import redirect
from pytest_warden.worker.context import WorkerContext


class RemotePdb:
    """Connects this worker's standard streams to the terminal while pdb prompts."""

    def __init__(self, worker: WorkerContext, hold: float) -> None:
        self._worker, self._config, self._hold = worker, worker.config, hold
        self._cleanup: contextlib.ExitStack | None = None
        self._release_hooks = _ReleaseHooks(self)
        self._has_quit = False
        self._post_mortem = debugging.take_over_post_mortem(self._config)
        audit.listen(["pdb.Pdb"], debugging.before_each_prompt(self._config, self._acquire_or_exit))

    def _acquire_or_exit(self) -> None:
        if not self._acquire_terminal():
            pytest.exit("Quitting debugger")

    def _acquire_terminal(self) -> bool:
        from pytest_warden.runtime import terminal_sharing

        worker = self._worker
        if self._cleanup or worker.is_in_tests_fork():
            return True
        with contextlib.ExitStack() as cleanup:
            cleanup.enter_context(worker.clock_stopped())
            if (key := worker.borrow_terminal()) is None:
                return False
            cleanup.callback(lambda: worker.return_terminal(self._has_quit))
            fds = terminal_sharing.take(wire.unpack(key))
            if sys.platform != "win32" and os.isatty(fds[0]):
                import termios

                # Interrupted line editing may leave the terminal's echo off.
                modes = termios.tcgetattr(terminal := os.dup(fds[0]))
                cleanup.callback(os.close, terminal)
                cleanup.callback(termios.tcsetattr, terminal, termios.TCSANOW, modes)
            if not os.isatty(fds[0]):
                # Nobody may be there to answer, and any input may be for other prompts.
                cleanup.enter_context(worker.clock_stopped(self._hold))
                sys.__stdin__._CHUNK_SIZE = 1  # type: ignore[union-attr]
            for standard, fd in enumerate(fds):
                cleanup.callback(self._swap, standard, self._swap(standard, fd), close=True)
            self._cleanup = cleanup.pop_all()
        if not self._config.pluginmanager.is_registered(self._release_hooks):
            self._config.pluginmanager.register(self._release_hooks)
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

    def release_terminal(self, error: BaseException | None = None) -> None:
        cleanup, self._cleanup = self._cleanup, None
        self._has_quit |= isinstance(error, pytest.exit.Exception)
        if cleanup:
            cleanup.close()

    def pytest_exception_interact(
        self,
        node: pytest.Item | pytest.Collector,
        call: pytest.CallInfo[None],
        report: pytest.TestReport | pytest.CollectReport,
    ) -> None:
        if self._post_mortem and self._acquire_terminal():
            try:
                self._post_mortem(node, call, report)
            finally:
                self.release_terminal(sys.exc_info()[1])


class _ReleaseHooks:
    """Releases the terminal. Registered at the first prompt, so that other runs pay nothing."""

    def __init__(self, remote_pdb: RemotePdb) -> None:
        self._release_terminal = remote_pdb.release_terminal

    def pytest_leave_pdb(self) -> None:
        self._release_terminal()

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        """The user may have stepped past the end of the test."""
        self._release_terminal()
        return (yield)

    def pytest_collection_finish(self) -> None:
        self._release_terminal()

    def pytest_keyboard_interrupt(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        self._release_terminal(excinfo.value)
