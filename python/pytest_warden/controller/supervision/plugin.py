"""The plugin that ties the watchdog and the leak check to the phases of pytest's run."""

from __future__ import annotations

import atexit
import collections
import contextlib
import os
import sys
import threading
from collections.abc import Callable, Generator, Iterator
from types import CodeType

import pytest

from pytest_warden.controller import program
from pytest_warden.controller.supervision import hook_guards, streams
from pytest_warden.controller.supervision.deadlines import Deadlines, Kind
from pytest_warden.controller.supervision.leaks import Leaks
from pytest_warden.controller.supervision.watchdog import ControllerTimeout, Watchdog

_Wrapper = Generator[None, object, object]
_SUCCESS = (pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED)


def _print_fault(text: str) -> None:
    streams.print_error(f"warden: {text}")


@contextlib.contextmanager
def _ending_interrupts() -> Iterator[None]:
    """Ends an interrupt or Ctrl-C. Python's exit code may catch one itself, and would print it."""
    previous_hook = sys.unraisablehook

    def hide_timeout(error: sys.UnraisableHookArgs) -> None:
        if error.exc_type is not ControllerTimeout:
            previous_hook(error)

    sys.unraisablehook = hide_timeout
    try:
        with contextlib.suppress(KeyboardInterrupt):
            yield
    finally:
        sys.unraisablehook = previous_hook


class Supervision:
    """Keeps the controller within the run's deadlines, and ends the processes that it leaves.

    Create it before anything opens a descriptor. It does nothing more until ``start``.
    """

    def __init__(self, config: pytest.Config) -> None:
        # Called on the main thread. A fault makes the exit code 1, whatever this does.
        self.report_fault: Callable[[str], None] = _print_fault
        self._config, self._pid = config, os.getpid()
        self._owns_process = program.is_pytest_itself(config) and not sys.flags.inspect
        self._deadlines = Deadlines()
        self._leaks: Leaks | None = None
        self._watchdog: Watchdog | None = None
        self._faults: collections.deque[str] = collections.deque()
        self._has_failed = False
        self._session: pytest.Session | None = None
        self._filled_descriptors = streams.fill_closed_descriptors()
        # Clean-ups run in reverse order, so this one runs after those of conftests and plugins.
        config.add_cleanup(self._finish)

    def start(self, leaks: str) -> None:
        """Begins to supervise. ``leaks`` is the policy: ``kill``, ``fail`` or ``keep``.

        Call this once the root keeper runs, so that no worker inherits the threads or the marker.
        """
        if self._leaks is None:
            self._output = streams.Output()
            self._leaks = Leaks(leaks, self._owns_process)
            self._config.pluginmanager.register(self, "warden-supervision")
            self._apply_deadlines()

    def set_deadlines(
        self,
        session_timeout: float | None,
        collect_timeout: float | None,
        exit_limit: float | None,
        grace: float,
    ) -> None:
        """May be called before ``start``, and again when a conftest has changed the options."""
        self._deadlines = Deadlines(session_timeout, collect_timeout, exit_limit, grace)
        self._apply_deadlines()

    def _apply_deadlines(self) -> None:
        if self._watchdog:
            self._watchdog.deadlines = self._deadlines
        elif self._leaks and self._deadlines.are_set:
            scope = self._leaks.scope_to_kill
            self._watchdog = Watchdog(self._deadlines, scope, self._output, self._on_hang)
        self._guard_hooks()

    def _guard_hooks(self) -> None:
        if self._watchdog:
            hook_guards.install(self._config, self._watchdog.guard)

    def _end_setup(self) -> None:
        if self._watchdog:
            self._watchdog.is_setup = False

    def _begin_step(self, name: str, kind: Kind) -> None:
        if self._watchdog:
            self._watchdog.begin_step(name, kind)

    def _on_hang(self, fault: str, code: CodeType | None) -> None:
        """Runs in a signal handler, where it is not safe to call pytest's hooks."""
        self._add_fault(fault)
        if code:
            hook_guards.disable(self._config, code)

    def _add_fault(self, fault: str) -> None:
        self._has_failed = True
        self._faults.append(fault)

    def _report_faults(self) -> None:
        while self._faults:
            # Reporting calls hooks, and another of those may hang.
            with contextlib.suppress(ControllerTimeout):
                self.report_fault(self._faults.popleft())

    def _continue_after_timeout(self) -> _Wrapper:
        """The body of a hook wrapper that ends an interrupt, and reports the faults so far."""
        self._guard_hooks()
        self._report_faults()
        try:
            return (yield)
        except ControllerTimeout:
            return None
        except BaseException as error:
            # pytest lets such an error end the program, unless it is that of pytest.exit().
            self._has_failed |= not isinstance(error, pytest.exit.Exception)
            raise
        finally:
            self._report_faults()

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_cmdline_main(self) -> _Wrapper:
        self._guard_hooks()
        try:
            status = yield
        except ControllerTimeout:
            return pytest.ExitCode.TESTS_FAILED
        return pytest.ExitCode.TESTS_FAILED if self._has_failed and status in _SUCCESS else status

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_sessionstart(self, session: pytest.Session) -> _Wrapper:
        self._session = session
        self._guard_hooks()
        return (yield)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_collection(self, session: pytest.Session) -> _Wrapper:
        try:
            return (yield)
        except ControllerTimeout as timeout:
            raise session.Failed(str(timeout)) from None

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> _Wrapper:
        self._end_setup()
        try:
            return (yield)
        except ControllerTimeout as timeout:
            raise session.Failed(str(timeout)) from None
        finally:
            self._report_faults()

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_sessionfinish(self) -> _Wrapper:
        self._end_setup()
        return (yield from self._continue_after_timeout())

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_terminal_summary(self) -> _Wrapper:
        return (yield from self._continue_after_timeout())

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_unconfigure(self) -> _Wrapper:
        self._end_setup()
        result = yield from self._continue_after_timeout()
        self._begin_step("a clean-up of pytest's config", Kind.PLUGIN)
        return result

    def _finish(self) -> None:
        # Forked workers inherit this clean-up.
        if os.getpid() != self._pid:
            return
        try:
            if self._leaks:
                self._finish_supervising(self._leaks)
        finally:
            if not self._owns_process:
                for fd in self._filled_descriptors:
                    os.close(fd)

    def _finish_supervising(self, leaks: Leaks) -> None:
        try:
            self._end_setup()
            if self._owns_process:
                self._run_exit_steps()
        finally:
            self._begin_step("the end of the run", Kind.PLUGIN)
            try:
                if fault := leaks.finish():
                    self._add_fault(fault)
                self._report_faults()
                self._announce_exit_code()
                # A slow reader is excused only for as long as the watchdog takes samples.
                streams.flush()
            finally:
                self._stop_watchdog()

    def _announce_exit_code(self) -> None:
        if self._session:
            status = self._session.exitstatus
            code = (
                pytest.ExitCode.TESTS_FAILED if self._has_failed and status in _SUCCESS else status
            )
            self._config.hook.pytest_warden_exiting(exit_code=int(code))

    def _run_exit_steps(self) -> None:
        """Joins the threads and runs the ``atexit`` handlers, as Python is about to do.

        At the interpreter's real exit it would be too late for a hang or a leak to fail the run.
        multiprocessing ends its child processes with the same two private calls.
        """
        join_threads = vars(threading)["_shutdown"]
        # Python looks the function up at exit, and must not wait for a hung thread again.
        vars(threading)["_shutdown"] = lambda: None
        self._begin_step("a non-daemon thread", Kind.THREADS)
        with _ending_interrupts():
            join_threads()
        self._begin_step("an atexit handler", Kind.ATEXIT)
        with _ending_interrupts():
            atexit._run_exitfuncs()

    def _stop_watchdog(self) -> None:
        if self._watchdog and self._owns_process:
            self._watchdog.stop_sampling()
            return
        if self._watchdog:
            self._watchdog.stop()
        self._output.close()
