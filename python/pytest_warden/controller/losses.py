"""Describing a lost worker: what ended it, where it was, and what went with it."""

from __future__ import annotations

from typing import Any

from pytest_warden import _native
from pytest_warden._native import LossKind, Phase
from pytest_warden.controller.stacks import Stacks, StackStyle
from pytest_warden.protocol.messages import Location
from pytest_warden.pytest_api import reports
from pytest_warden.runtime.files import as_text
from pytest_warden.runtime.text import printable, shorten

_MOST_PROCESSES = 30
_CUT_SHORT = (
    "Teardown was cut short: the worker was killed before its fixtures were torn down, so what "
    "they hold in other programs, such as a database's locks, may still be held."
)
_DURING = {
    Phase.COLLECT: " during collection",
    Phase.BETWEEN_TESTS: " during the time between tests",
    Phase.SETUP: " during set-up",
    Phase.CALL: "",
    Phase.TEARDOWN: " during teardown",
    Phase.SESSION_TEARDOWN: " during the teardown of session fixtures",
    Phase.SESSION_FINISH: " during session finish",
    Phase.EXIT: " during interpreter exit",
}


def process_lines(processes: list[_native.ChildProcess]) -> list[str]:
    shown = processes[:_MOST_PROCESSES]
    lines = [f"  {each.pid}: {printable(shorten(each.command, 200))}" for each in shown]
    if len(processes) > len(shown):
        lines.append(f"  and {len(processes) - len(shown)} more")
    return lines


def captured_output(evidence: _native.Evidence) -> dict[str, str]:
    """What a worker had captured and not yet put into a report, by kind."""
    log = as_text(evidence.log).strip()
    return {"stdout": as_text(evidence.stdout), "stderr": as_text(evidence.stderr), "log": log}


class Loss:
    """The texts of one ``WorkerLost`` event."""

    def __init__(self, event: _native.WorkerLost, style: StackStyle) -> None:
        self.event, self.kind = event, event.cause.kind
        self.stacks = Stacks(as_text(event.evidence.stacks))
        self._style = style

    @property
    def headline(self) -> str:
        worker, detail = f"worker {self.event.worker}", self.event.cause.detail
        during = _DURING[self.event.phase]
        match self.kind:
            case LossKind.TIMEOUT:
                whose = worker if self.event.blame.phase is None else "the test"
                return f"Timeout: {whose} exceeded {detail}{during}"
            case LossKind.SESSION_TIMEOUT:
                return f"Timeout: the run exceeded its session timeout of {detail}{during}"
            case LossKind.MEMORY:
                return f"Memory limit: {worker} and its processes used {detail}{during}"
            case LossKind.KILLED:
                return f"Killed: the test was killed from the dashboard{during}"
            case LossKind.INTERRUPTED:
                return f"Interrupted: {worker} did not stop in time{during}, and was killed"
        return f"Crash: {worker} {detail}{during}"

    def text(self) -> str:
        event, is_crash = self.event, self.kind == LossKind.CRASH
        lines = [self.headline, ""]
        if stacks := self.stacks.lines(self._style):
            lines += stacks
        elif not is_crash:
            lines += ["The worker did not answer the request for its stacks.", ""]
        if not is_crash and event.blame.test is not None and not event.torn_down:
            lines += [_CUT_SHORT, ""]
        if event.killed:
            lines += ["Processes killed with it:", *process_lines(event.killed)]
        return "\n".join(lines).rstrip()

    def sections(self, when: str) -> list[tuple[str, str]]:
        """The worker's last output, as sections of a report."""
        texts = captured_output(self.event.evidence)
        return [(f"Captured {kind} {when}".strip(), text) for kind, text in texts.items() if text]

    def text_with_output(self) -> str:
        return "\n".join([self.text(), *(f"\n{name}:\n{text}" for name, text in self.sections(""))])

    def longrepr(self, location: Location, text: str) -> dict[str, Any]:
        """The failure is placed at the user's line that was running, or else at ``location``."""
        if frame := self.stacks.innermost(self._style):
            return reports.crash_longrepr(frame[0], frame[1], text)
        return reports.crash_longrepr(location[0], (location[1] or 0) + 1, text)
