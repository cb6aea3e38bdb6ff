"""The processes that conftests and plugins start in the controller, and leave running."""

from __future__ import annotations

import atexit
import os
import sys
import time
from collections.abc import Callable
from typing import ParamSpec, TypeVar

from pytest_warden import _native
from pytest_warden.controller.supervision import frames, streams
from pytest_warden.runtime.text import printable, shorten

# A process that has just been told to stop gets this long to exit, before it counts as a leak.
_SELF_EXIT_TIMEOUT = 0.3
_POLL_INTERVAL = 0.02
_MOST_LISTED = 20

_Parameters = ParamSpec("_Parameters")
_Result = TypeVar("_Result")


class Leaks:
    """Tracks the processes that start from now on. ``policy`` is ``--warden-leaks``."""

    def __init__(self, policy: str, owns_process: bool) -> None:
        self._policy, self._pid = policy, os.getpid()
        self._scope = _native.ProcessScope(owns_process, policy != "keep")
        self._register = atexit.register
        self._project_has_exit_handler = False
        if not owns_process:
            # Handlers run in reverse order, so this one runs after those of the conftests.
            atexit.register(self._sweep_at_exit)
            atexit.register = self._register_and_note

    @property
    def scope_to_kill(self) -> _native.ProcessScope | None:
        """What must be killed if the controller has to exit at once."""
        return None if self._policy == "keep" else self._scope

    def finish(self) -> str | None:
        """Lists and kills what is still running. Returns a fault if the policy makes it one."""
        self._scope.close()
        if atexit.register == self._register_and_note:
            atexit.register = self._register
        # A calling program's exit comes later, and the project's handler may stop the processes.
        if self._project_has_exit_handler and self._scope.survivors(_python_helpers()):
            return None
        atexit.unregister(self._sweep_at_exit)
        if self._sweep() and self._policy == "fail":
            return "a conftest or plugin left processes running (--warden-leaks=fail)"
        return None

    def _register_and_note(
        self,
        function: Callable[_Parameters, _Result],
        /,
        *args: _Parameters.args,
        **kwargs: _Parameters.kwargs,
    ) -> Callable[_Parameters, _Result]:
        """Stands in for ``atexit.register``, because Python cannot list the handlers."""
        caller = sys._getframe(1)
        is_installed = f"-packages{os.sep}" in caller.f_code.co_filename
        if frames.is_foreign(caller.f_globals.get("__name__", ""), caller.f_code):
            self._project_has_exit_handler |= not is_installed
        return self._register(function, *args, **kwargs)

    def _sweep_at_exit(self) -> None:
        if os.getpid() == self._pid:
            self._sweep()

    def _sweep(self) -> bool:
        """Returns whether any process was left."""
        spared = _python_helpers()
        leaked = self._scope.survivors(spared)
        for _ in range(round(_SELF_EXIT_TIMEOUT / _POLL_INTERVAL)):
            if leaked:
                time.sleep(_POLL_INTERVAL)
                leaked = self._scope.survivors(spared)
        if leaked and self._policy != "keep":
            self._scope.kill(spared)
        self._scope.release()
        if leaked:
            streams.print_error(self._describe(leaked))
        return bool(leaked)

    def _describe(self, leaked: list[tuple[int, str]]) -> str:
        fate = "left running" if self._policy == "keep" else "killed"
        lines = [f"warden: leaked processes of a conftest or plugin in the controller, {fate}:"]
        lines += [
            f"  {pid}: {printable(shorten(line, 200))}" for pid, line in leaked[:_MOST_LISTED]
        ]
        if len(leaked) > _MOST_LISTED:
            lines.append(f"  and {len(leaked) - _MOST_LISTED} more")
        return "\n".join(lines)


def _python_helpers() -> list[int]:
    """multiprocessing's helpers serve the whole interpreter, and exit by themselves after it."""
    tracker = getattr(
        sys.modules.get("multiprocessing.resource_tracker"), "_resource_tracker", None
    )
    server = getattr(sys.modules.get("multiprocessing.forkserver"), "_forkserver", None)
    pids = getattr(tracker, "_pid", None), getattr(server, "_forkserver_pid", None)
    return [pid for pid in pids if pid]
