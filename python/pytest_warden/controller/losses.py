"""The story of a lost worker: what ended it, where it was, and what went with it."""

from __future__ import annotations

import dataclasses
from pathlib import Path
from typing import Any

from pytest_warden import run_folder, wire
from pytest_warden.controller.stacks import Stacks, StackStyle
from pytest_warden.controller.text import printable, shorten

_LISTED = 30
_CUT_SHORT = (
    "Teardown was cut short: the worker was killed before its fixtures were torn down, so what "
    "they hold in other programs, such as a database's locks, may still be held."
)
_DURING = {
    "collect": "collection",
    "between": "the time between tests",
    "setup": "set-up",
    "teardown": "teardown",
    "session teardown": "the teardown of session fixtures",
    "session finish": "session finish",
    "exit": "interpreter exit",
}


def read_evidence(folder: Path, worker: int, kind: str, clear: bool = False) -> str:
    try:
        with open(run_folder.worker_file(folder, worker, kind), "r+b", buffering=0) as file:
            text = wire.read_text(wire.raw_file(file.fileno()))
            if clear:
                file.truncate(0)
            return text
    except FileNotFoundError:
        return ""


def process_lines(processes: list[tuple[int, str]]) -> list[str]:
    lines = [f"  {pid}: {printable(shorten(command, 200))}" for pid, command in processes[:_LISTED]]
    return lines + [f"  and {len(processes) - _LISTED} more"] * (len(processes) > _LISTED)


@dataclasses.dataclass
class Loss:
    folder: Path
    style: StackStyle
    worker: int
    test: int | None
    phase: str
    kind: str
    detail: str
    killed: list[tuple[int, str]]
    seconds: float
    left: int
    replaced: bool
    torn_down: bool

    def __post_init__(self) -> None:
        self.stacks = Stacks(read_evidence(self.folder, self.worker, "stacks"))

    @property
    def limit(self) -> float | None:
        """The deadline that was missed, if that is what ended the worker."""
        return float(self.detail.removesuffix("s")) if self.kind == "timeout" else None

    @property
    def headline(self) -> str:
        during = _DURING.get(self.phase)
        suffix = f" during {during}" if during else ""
        if self.kind == "timeout":
            whose = "the test" if self.test is not None else f"worker {self.worker}"
            whose = f"worker {self.worker}" if self.phase == "session teardown" else whose
            return f"Timeout: {whose} exceeded {self.detail}{suffix}"
        if self.kind == "session timeout":
            return f"Timeout: the run exceeded its session timeout of {self.detail}{suffix}"
        if self.kind == "memory":
            return (
                f"Memory limit: worker {self.worker} and its processes used {self.detail}{suffix}"
            )
        if self.kind == "killed":
            return f"Killed: the test was killed from the dashboard{suffix}"
        if self.kind == "interrupted":
            return f"Interrupted: worker {self.worker} did not stop in time{suffix}, and was killed"
        return f"Crash: worker {self.worker} {self.detail}{suffix}"

    def text(self) -> str:
        stacks = self.stacks.lines(self.style)
        if not stacks and self.kind != "crash":
            stacks = ["The worker did not answer the request for its stacks.", ""]
        killed = ["Processes killed with it:", *process_lines(self.killed)] if self.killed else []
        is_cut_short = self.kind != "crash" and self.test is not None and not self.torn_down
        cut_short = [_CUT_SHORT, ""] * is_cut_short
        return "\n".join([self.headline, "", *stacks, *cut_short, *killed]).rstrip()

    def sections(self, when: str) -> list[tuple[str, str]]:
        """What the worker had captured and not yet put into a report."""
        texts = {k: read_evidence(self.folder, self.worker, k) for k in ("stdout", "stderr", "log")}
        texts["log"] = texts["log"].strip()
        return [(f"Captured {kind} {when}".strip(), text) for kind, text in texts.items() if text]

    def text_with_output(self) -> str:
        return "\n".join([self.text(), *(f"\n{name}:\n{text}" for name, text in self.sections(""))])

    def longrepr(self, location: tuple[str, int | None, str], text: str) -> dict[str, Any]:
        """In the form of a serialised exception, so that summaries and JUnit get its headline."""
        path, line, _ = self.stacks.innermost(self.style) or (
            location[0],
            (location[1] or 0) + 1,
            "",
        )
        entry = {"type": "ReprEntryNative", "data": {"lines": [f"{text}\n"]}}
        return {
            "reprcrash": {"path": path, "lineno": line, "message": text.partition("\n")[0]},
            "reprtraceback": {"reprentries": [entry], "extraline": None, "style": "native"},
            "sections": [],
            "chain": None,
        }
