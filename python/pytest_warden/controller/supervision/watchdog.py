"""Finds hung code in the controller by sampling the main thread's stack, and interrupts it.

Sampling costs nothing per test. Each sample also renews the deadline of a native timer, which ends
the process if the interrupt has no effect, or if the GIL is held so that no sample can be taken.
"""

from __future__ import annotations

import contextlib
import faulthandler
import math
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from types import CodeType, FrameType

from pytest_warden import _native
from pytest_warden.controller.supervision import frames
from pytest_warden.controller.supervision.deadlines import Deadlines, Kind, Timer
from pytest_warden.controller.supervision.streams import Output

# The process counts as idle while it uses less than this share of one CPU.
_IDLE_SHARE = 0.05
# Hooks that prepare or release a worker. They may be as slow as the set-up of the session.
_WORKER_HOOKS = ("pytest_configure_node", "pytest_testnode", "pytest_xdist_")


class ControllerTimeout(KeyboardInterrupt):
    """Raised in hung code. Like Ctrl-C, it passes retry loops and makes libraries cancel work."""


class _Call:
    """Code that is being timed: a call into a conftest or plugin, or a step that has no frame."""

    def __init__(self, name: str, timer: Timer | None, frame: FrameType | None = None) -> None:
        # A call without a timer stands for whatever is running at the session's last interrupt.
        self.name, self.timer, self.frame = name, timer, frame


class Watchdog:
    """Watches the thread that creates it. ``on_hang`` gets a fault's text and the hung code."""

    def __init__(
        self,
        deadlines: Deadlines,
        scope: _native.ProcessScope | None,
        output: Output,
        on_hang: Callable[[str, CodeType | None], None],
    ) -> None:
        self.deadlines = deadlines
        # True until the tests begin.
        self.is_setup = True
        self._output, self._on_hang = output, on_hang
        self._pid, self._thread_id = os.getpid(), frames.current_thread_id()
        self._calls: dict[FrameType, _Call] = {}
        self._step: _Call | None = None
        self._overdue: _Call | None = None
        self._has_interrupted_all = False
        self._sampled_at, self._cpu_time = 0.0, time.process_time()
        self._undo = contextlib.ExitStack()
        self._previous_handler: object = None
        self._install_handlers()
        self._native = _native.Watchdog(self._check, scope)
        self._renew()

    @contextlib.contextmanager
    def guard(self, code: CodeType) -> Iterator[None]:
        """Surrounds one hook call, and ends an interrupt there."""
        # The hook may hold the GIL from its first line, before any sample has seen it.
        self._renew(self.deadlines.limit(self._kind_of(code)))
        with contextlib.suppress(ControllerTimeout):
            yield
        self._renew()

    def begin_step(self, name: str, kind: Kind) -> None:
        """Times all that follows as one call, because it may be C code that has no frame."""
        self._step = _Call(name, Timer(kind, self._native.now()))
        self._renew(self.deadlines.limit(kind))

    def stop(self) -> None:
        """Ends the threads, and restores the signal handlers."""
        self._native.stop()
        self._undo.close()

    def stop_sampling(self) -> None:
        """Leaves only the native timer running, for the finalisation of the interpreter."""
        self._native.stop_checking()
        self._step = None
        self._renew()

    def _install_handlers(self) -> None:
        if sys.platform == "win32":
            # Only SIGINT wakes a sleeping main thread there.
            self._signal: int = signal.SIGINT
        else:
            dump, self._signal = _native.watchdog_signals()
            faulthandler.register(dump, self._output.stderr, all_threads=True)
            self._undo.callback(faulthandler.unregister, dump)
        # Outside the main thread there are no signal handlers, and so no interrupts.
        with contextlib.suppress(ValueError):
            previous = self._previous_handler = signal.signal(self._signal, self._on_signal)
            self._undo.callback(signal.signal, self._signal, previous or signal.SIG_DFL)

    def _kind_of(self, code: CodeType) -> Kind:
        if self.is_setup:
            return Kind.SETUP
        is_brief = frames.is_conftest(code) and not code.co_name.startswith(_WORKER_HOOKS)
        return Kind.CONFTEST if is_brief else Kind.PLUGIN

    def _renew(self, time_left: float | None = None) -> None:
        """Lets the process live for ``time_left``, and for the time to unwind after that."""
        if time_left is None:
            time_left = self.deadlines.unknown_call_limit(self.is_setup)
        until_last_exit = self.deadlines.last_exit - self._native.now()
        seconds = min(time_left + self.deadlines.unwind_time, until_last_exit)
        self._native.renew(None if math.isinf(seconds) else seconds)

    def _check(self) -> None:
        """Takes one sample. The native watchdog calls this from a thread of its own."""
        now, time_left = self._native.now(), []
        for call in self._sample(now):
            assert call.timer
            if call.timer.interrupted is None and self.deadlines.time_left(call.timer, now) <= 0:
                call.timer.interrupted = now
                self._interrupt(call)
            if call.timer.interrupted is not None:
                # The calls around this one have only been waiting for it.
                time_left.append(call.timer.interrupted - now)
                break
            time_left.append(self.deadlines.time_left(call.timer, now))
        if now >= self.deadlines.last_interrupt and not self._has_interrupted_all:
            self._has_interrupted_all = True
            self._interrupt(_Call("pytest", None))
        self._renew(min(time_left, default=None))

    def _sample(self, now: float) -> list[_Call]:
        """Updates the timers of the calls in progress, and returns those calls, innermost first."""
        stack = frames.stack_of(sys._current_frames().get(self._thread_id))
        elapsed, self._sampled_at = now - self._sampled_at, now
        previous_cpu_time, self._cpu_time = self._cpu_time, time.process_time()
        is_idle = self._cpu_time - previous_cpu_time < elapsed * _IDLE_SHARE
        is_excused = (
            frames.is_in_debugger(stack)
            or frames.is_writing_to_terminal(stack)
            or self._output.is_blocked()
        )

        known = self._calls = {frame: self._calls[frame] for frame in stack if frame in self._calls}
        foreign = frames.foreign_calls(stack)
        calls = [known[frame] for frame in foreign if frame in known]
        calls += filter(None, [self._step])
        for call in calls:
            if call.timer and not is_excused:
                call.timer.running += elapsed
                call.timer.idle += elapsed * is_idle
        for frame in foreign:
            if frame not in known:
                timer = Timer(self._kind_of(frame.f_code), now)
                known[frame] = _Call(_name_of(frame.f_code), timer, frame)
        return [*(known[frame] for frame in foreign), *filter(None, [self._step])]

    def _interrupt(self, call: _Call) -> None:
        # If other code has taken the signal over, the native timer has to end the process.
        if signal.getsignal(self._signal) != self._on_signal:
            return
        self._overdue = call
        if sys.platform == "win32":
            signal.raise_signal(signal.SIGINT)
        else:
            signal.pthread_kill(self._thread_id, self._signal)

    def _on_signal(self, number: int, frame: FrameType | None) -> None:
        __tracebackhide__ = True
        call, self._overdue = self._overdue, None
        if call is None:
            # On Windows the signal is shared with Ctrl-C.
            if callable(self._previous_handler):
                self._previous_handler(number, frame)
            return
        stack = frames.stack_of(frame)
        # The call may have ended since the sample.
        is_running = call.frame in stack if call.frame else call is self._step or not call.timer
        if not is_running or os.getpid() != self._pid:
            return
        reason = (
            f"Timeout: {call.name} in the controller {self.deadlines.describe_miss(call.timer)}"
        )
        if call.timer and call.timer.kind is Kind.THREADS:
            where = _non_daemon_stacks()
        else:
            where = frames.format_stack(stack, call.frame)
        self._on_hang(f"{reason}\n{where}", call.frame.f_code if call.frame else None)
        # The calls around the hung one start afresh, or they would be blamed for its time.
        for other in [*self._calls.values(), self._step]:
            if other and other.timer and other is not call:
                other.timer = Timer(other.timer.kind, self._native.now())
        raise ControllerTimeout(reason)


def _name_of(code: CodeType) -> str:
    if code.co_name == "<module>":
        return f"the import of {os.path.basename(code.co_filename)}"
    return code.co_name


def _non_daemon_stacks() -> str:
    tops = sys._current_frames()
    return "\n".join(
        f"Thread {thread.name!r}:\n{frames.format_stack(frames.stack_of(tops[thread.ident]))}"
        for thread in threading.enumerate()
        if thread.ident in tops and not thread.daemon and thread is not threading.main_thread()
    )
