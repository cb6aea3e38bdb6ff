"""Running pytest once, in a process tree that ends with the run or with this process."""

from __future__ import annotations

import contextlib
import os
import signal
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from pytest_warden import _native
from pytest_warden.features.check import record
from pytest_warden.features.check.request import Request
from pytest_warden.runtime import hosted

_POLL_SECONDS = 0.25


def choose_seed() -> int:
    """The user's hash seed, or a new one. Ids of parameters from a set depend on the seed."""
    given = os.environ.get("PYTHONHASHSEED", "")
    return int(given) if given.isdigit() else int.from_bytes(os.urandom(4), "big") or 1


def run(request: Request, args: list[str], folder: Path, hang_limit: float | None) -> record.Record:
    """``folder`` must be new. The run is killed once it has reported nothing for ``hang_limit``."""
    here = Path.cwd()
    command, environ, _ = hosted.pytest_program([*request.write(folder), *args], here)
    variables = dict(environ) | {"PYTHONHASHSEED": str(request.seed)}
    watchdog = Watchdog(folder, hang_limit)
    with watchdog.installed():
        program = (command, list(variables.items()), here)
        exit_code, output = _native.run_hosted(hosted.root_keeper(here), program)
    if watchdog.is_interrupted:
        raise KeyboardInterrupt
    return record.read(folder, exit_code, output, watchdog.found_hang)


class Watchdog:
    """Ends a run that hangs or is interrupted.

    The watchdog works in signal handlers, because no other Python code runs during ``run_hosted``.
    """

    def __init__(self, folder: Path, hang_limit: float | None) -> None:
        self._folder, self._hang_limit = folder, hang_limit
        self._size, self._changed = 0, time.monotonic()
        self.is_interrupted = False
        self.found_hang = False

    @contextlib.contextmanager
    def installed(self) -> Iterator[None]:
        with contextlib.ExitStack() as stack:
            handlers = {signal.SIGINT: self._interrupt, signal.SIGTERM: self._terminate}
            if sys.platform != "win32":
                handlers[signal.SIGALRM] = self._poll
            for number, handler in handlers.items():
                stack.callback(signal.signal, number, signal.signal(number, handler))
            if sys.platform != "win32" and self._hang_limit:
                signal.setitimer(signal.ITIMER_REAL, _POLL_SECONDS, _POLL_SECONDS)
                stack.callback(signal.setitimer, signal.ITIMER_REAL, 0)
            yield

    def _interrupt(self, *_: object) -> None:
        """The first Ctrl-C lets fixtures be torn down. The second also ends a hang in C code."""
        if self.is_interrupted:
            self._kill()
        self.is_interrupted = True
        # run_hosted answers an exception by interrupting the run.
        raise KeyboardInterrupt

    def _terminate(self, *_: object) -> None:
        self.is_interrupted = True
        self._interrupt()

    def _poll(self, *_: object) -> None:
        size = 0
        with contextlib.suppress(FileNotFoundError):
            size = (self._folder / record.FILE).stat().st_size
        if size != self._size:
            self._size, self._changed = size, time.monotonic()
        elif self._hang_limit and time.monotonic() - self._changed > self._hang_limit:
            self.found_hang = self.found_hang or self._kill()

    def _kill(self) -> bool:
        """The keeper ends the rest of the tree once pytest's own process is gone."""
        if (pid := record.reporting_process(self._folder)) is None:
            return False
        with contextlib.suppress(OSError):
            os.kill(pid, getattr(signal, "SIGKILL", signal.SIGTERM))
        return True
