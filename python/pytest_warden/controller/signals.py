"""The controller's signals. Workers are in sessions of their own, so they get none directly."""

from __future__ import annotations

import contextlib
import os
import signal
import sys
import threading
from collections.abc import Callable

from pytest_warden.controller.display import Display
from pytest_warden.controller.launch import Launch


class Signals:
    """Turns Ctrl-C, Ctrl-Z, SIGTERM and SIGUSR1 into commands to the engine."""

    def __init__(self, launch: Launch, display: Callable[[], Display]) -> None:
        self.received: str | None = None
        self._launch, self._display = launch, display
        self._count = 0
        self._undo = contextlib.ExitStack()

    def install(self) -> None:
        if threading.current_thread() is not threading.main_thread():
            return
        handlers: dict[str, Callable[[int, object], None]] = {
            "SIGUSR1": self._dump,
            "SIGTSTP": self._pause,
        }
        handlers |= dict.fromkeys(("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK"), self._interrupt)
        for name, handler in handlers.items():
            number = getattr(signal, name, None)
            # Under nohup a hang-up is meant to be ignored.
            if number and not (name == "SIGHUP" and signal.getsignal(number) == signal.SIG_IGN):
                former = signal.signal(number, handler)
                self._undo.callback(signal.signal, number, former or signal.SIG_DFL)
        wakeup = signal.set_wakeup_fd(self._launch.waker.fileno(), warn_on_full_buffer=False)
        self._undo.callback(signal.set_wakeup_fd, wakeup)

    def uninstall(self) -> None:
        self._undo.close()

    def _interrupt(self, number: int, _frame: object) -> None:
        # As in plain pytest, Ctrl-C belongs to pdb at its prompt, and under --pdb it opens one.
        if number != signal.SIGINT:
            self._launch.engine.forbid_holds()
        elif self._display().is_lent:
            self._launch.engine.interrupt_prompt()
            return
        self._count += 1
        self.received = self.received or signal.Signals(number).name
        if self._count == 1:
            self._launch.engine.interrupt()
        elif self._count == 2:
            self._launch.engine.kill()
        else:
            # The second signal killed the workers, so a hook in the controller must be hanging.
            raise KeyboardInterrupt

    def _dump(self, *_: object) -> None:
        self._launch.engine.dump_stacks()

    def _pause(self, *_: object) -> None:
        assert sys.platform != "win32"
        self._launch.engine.suspend()
        # The signal may have come in the middle of a write.
        with contextlib.suppress(RuntimeError):
            self._display().suspend()
        os.kill(os.getpid(), signal.SIGSTOP)
        self._launch.engine.unsuspend()
