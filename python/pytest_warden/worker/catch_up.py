"""Replaying the reports from before a kill to the plugins of the replacement worker.

A plugin that summarises the run needs all the reports. Any other plugin has already acted on each,
and gets only those that the killed worker could not give it.
"""

from __future__ import annotations

import contextlib
import functools
import os
from typing import Any

import pluggy
import pytest

from pytest_warden.pytest_api import hooks, reports
from pytest_warden.pytest_api import session as session_api
from pytest_warden.runtime import audit
from pytest_warden.runtime.code_origin import CodeOrigin
from pytest_warden.worker.reports import Reports
from pytest_warden.worker.state import WorkerState

# A plugin with one of these hooks is taken to summarise the whole run.
ENDING_HOOKS = ("pytest_sessionfinish", "pytest_terminal_summary", "pytest_unconfigure")


class _AlreadyDone(BaseException):
    """Stops a project's hook that would record a report outside the process for a second time."""


class CatchUp:
    """Replays the earlier calls of the report hooks in a new worker."""

    def __init__(self, worker: WorkerState, session: pytest.Session, sender: Reports) -> None:
        self._worker, self._config = worker, worker.config
        self._sender = sender
        self._origin = CodeOrigin(str(self._config.rootpath))
        self._keepers = session_api.report_keepers(session)
        ending = (hook for name in ENDING_HOOKS for hook in hooks.foreign(self._config, name))
        self._summarising = {hooks.package_of(hook.plugin) for hook in ending}
        self._callers = functools.cache(self._find_callers)
        self._is_repeating = False

    def run(self) -> None:
        worker = self._worker
        stop = audit.listen(
            ("open", "socket.connect", "subprocess.Popen"), self._stop_repeated_write
        )
        for name, arguments, is_seen in worker.input.earlier_calls:
            if "report" in arguments:
                arguments = {"report": reports.deserialise(self._config, arguments["report"])}
                self._sender.count(arguments["report"])
            self._is_repeating = is_seen
            with worker.stdout.hidden() if is_seen else contextlib.nullcontext():
                for call in self._callers(name, is_seen):
                    with contextlib.suppress(_AlreadyDone):
                        call(**arguments)
        stop()

    def _stop_repeated_write(self, event: str, args: tuple[Any, ...]) -> None:
        is_added = event != "open" or args[2] & os.O_APPEND
        if self._is_repeating and is_added and self._origin.project_caller():
            raise _AlreadyDone

    def _find_callers(self, name: str, is_seen: bool) -> list[pluggy.HookCaller]:
        """The hook callers for one replayed call.

        Each of the project's plugins has its own caller, so that it can be stopped alone.
        """
        plugins = [hook.plugin for hook in hooks.foreign(self._config, name)]
        wanted = [p for p in plugins if not is_seen or hooks.package_of(p) in self._summarising]
        apart = [[plugin] for plugin in wanted if self._origin.is_projects_plugin(plugin)]
        together = [*self._keepers, *(p for p in wanted if not self._origin.is_projects_plugin(p))]
        return [hooks.caller_for_these(self._config, name, group) for group in (together, *apart)]
