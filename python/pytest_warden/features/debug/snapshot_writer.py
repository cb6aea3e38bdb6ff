"""Completing snapshots in the controller, and writing a file for each."""

from __future__ import annotations

import collections
import json
import os
import re
import sys
import zlib
from datetime import datetime, timezone
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

from pytest_warden._native import LossKind
from pytest_warden.controller import faults
from pytest_warden.features.debug import snapshot
from pytest_warden.features.debug.messages import SnapshotParts
from pytest_warden.features.debug.schema import Capture, RerunCommand
from pytest_warden.protocol import wire
from pytest_warden.protocol.codec import Message
from pytest_warden.runtime import private, secrets
from pytest_warden.runtime.text import shell_line

if TYPE_CHECKING:
    from pytest_warden.controller.losses import Loss
    from pytest_warden.controller.nodes import Node

VERSION = 1
_KINDS = {
    LossKind.TIMEOUT: "timeout",
    LossKind.SESSION_TIMEOUT: "timeout",
    LossKind.MEMORY: "memory",
    LossKind.CRASH: "crash",
    LossKind.KILLED: "killed",
    LossKind.INTERRUPTED: "interrupted",
}
_LONGEST_TEXT = 64 << 10
_NOT_FOR_A_RERUN = re.compile(r"--warden-(ui|watch|shard|cluster|events|snapshots|timings)")


def truncate(output: dict[str, str]) -> dict[str, str]:
    return {kind: wire.plain(text, _LONGEST_TEXT) for kind, text in output.items()}


def complete(captured: Capture, output: dict[str, str], **facts: object) -> dict[str, object]:
    """Builds the whole snapshot, with secrets masked."""
    parts = {
        "exceptions": captured["exceptions"],
        "frames": captured["frames"],
        "output": truncate(output),
    }
    return {
        "format": "pytest-warden snapshot",
        "version": VERSION,
        "taken_at": datetime.now(timezone.utc).isoformat(timespec="microseconds"),
        **facts,
        **secrets.scrub(parts, captured["secrets"]),
    }


def rerun_command(config: pytest.Config, nodeid: str) -> RerunCommand:
    given, paths = config.invocation_params, config.getoption("file_or_dir")
    args, dropped = [], False
    for arg in map(os.fspath, given.args):
        # The value of a dropped flag is dropped with the flag.
        is_value = dropped and not arg.startswith("-")
        dropped = False
        if _NOT_FOR_A_RERUN.match(arg):
            dropped = "=" not in arg
        elif not is_value and arg not in paths and arg != "--":
            args.append(arg)
    args = secrets.mask_arguments(args)
    file, colons, name = nodeid.partition("::")
    test = f"{config.rootpath / file}{colons}{name}"
    if "--warden" not in args:
        args.insert(0, "--warden")
    args = [sys.executable, "-m", "pytest", *args, test]
    return {"folder": str(given.dir), "args": args, "command": shell_line(args)}


class SnapshotWriter:
    """Joins each failure's report with the frames from its worker, and writes the snapshot."""

    def __init__(self, config: pytest.Config, folder: Path | None) -> None:
        self._config, self._folder = config, folder
        self._captures: dict[tuple[Node | None, str], Capture] = {}
        self._losses: dict[Node, Loss] = {}
        self._names: collections.Counter[str] = collections.Counter()
        self._write_error: OSError | None = None

    def pytest_warden_message(self, node: Node, message: Message) -> None:
        if isinstance(message, SnapshotParts):
            when, captured = message
            self._captures[None if when.startswith("collect") else node, when] = captured

    def pytest_warden_lost(self, node: Node, loss: Loss) -> None:
        self._losses[node] = loss

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            self._add(report, None, self._captures.pop((None, f"collect {report.nodeid}"), None))

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.outcome != "passed" and report.nodeid != faults.NODEID:
            node = getattr(report, "node", None)
            captured = self._captures.pop((node, report.when), None)
            if report.failed:
                self._add(report, node, captured)

    def _add(
        self,
        report: pytest.TestReport | pytest.CollectReport,
        node: Node | None,
        captured: Capture | None,
    ) -> None:
        loss = self._losses.pop(node, None) if node and not captured else None
        if loss:
            captured = self._captures.pop((node, "hung"), None) or _from_stacks(loss)
            kind = loss.headline.partition(":")[0]
            captured["exceptions"] = [{"type": kind, "message": loss.text(), "relation": None}]
        # A strict xpass, say, fails without an exception.
        captured = captured or {
            "frames": [],
            "exceptions": [{"type": "Failed", "message": report.longreprtext, "relation": None}],
            "secrets": [],
        }
        document = complete(
            captured,
            {"stdout": report.capstdout, "stderr": report.capstderr, "log": report.caplog},
            test=report.nodeid,
            kind=_KINDS[loss.kind] if loss else "failure",
            phase=report.when,
            worker=node and node.number,
            rerun=rerun_command(self._config, report.nodeid),
        )
        self._config.hook.pytest_warden_snapshot(report=report, snapshot=document)
        if self._folder:
            self._write(self._folder, document)

    def _write(self, folder: Path, document: dict[str, object]) -> None:
        test = str(document["test"])
        words = re.sub(r"[^A-Za-z0-9_]+", "-", test).strip("-")[-100:]
        name = f"{words}-{zlib.crc32(ascii(test).encode()):08x}-{document['phase']}"
        self._names[name] += 1
        if self._names[name] > 1:
            name += f"-{self._names[name]}"
        try:
            private.ensure_folder(folder)
            text = json.dumps(document, indent=2, ensure_ascii=False) + "\n"
            private.write_atomically(folder / f"{name}.json", text.encode(errors="replace"))
        except OSError as error:
            self._write_error = error

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        if self._write_error:
            text = f"warden: warning: cannot write a snapshot: {self._write_error}"
            terminalreporter.write_line(text, yellow=True)
        elif count := self._names.total():
            terminalreporter.write_line(f"warden: {count} snapshot(s) in {self._folder}")


def _from_stacks(loss: Loss) -> Capture:
    frames = snapshot.trim_stack(loss.stacks.main_frames())[::-1]
    return {
        "frames": [snapshot.describe_line(*frame) for frame in frames],
        "exceptions": [],
        "secrets": [],
    }
