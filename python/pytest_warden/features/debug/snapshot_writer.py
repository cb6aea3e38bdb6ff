"""Completing snapshots in the controller, and writing a file for each."""

from __future__ import annotations

import collections
import json
import os
import re
import shlex
import subprocess
import sys
import zlib
from datetime import datetime, timezone
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from pytest_warden._native import LossKind
from pytest_warden.controller import faults
from pytest_warden.features.debug import secrets, snapshot
from pytest_warden.features.debug.messages import SnapshotParts
from pytest_warden.protocol import wire
from pytest_warden.protocol.codec import Message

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


def cut(output: dict[str, str]) -> dict[str, str]:
    return {kind: wire.plain(text, _LONGEST_TEXT) for kind, text in output.items()}


def complete(taken: dict[str, Any], output: dict[str, str], **facts: object) -> dict[str, Any]:
    """``taken`` is from ``SnapshotBuilder.take``."""
    parts = {
        "exceptions": taken["exceptions"],
        "frames": taken["frames"],
        "output": cut(output),
    }
    return {
        "format": "pytest-warden snapshot",
        "version": VERSION,
        "taken_at": datetime.now(timezone.utc).isoformat(timespec="microseconds"),
        **facts,
        **secrets.scrub(parts, taken["secrets"]),
    }


def shell_line(args: list[str]) -> str:
    return subprocess.list2cmdline(args) if sys.platform == "win32" else shlex.join(args)


def rerun_command(config: pytest.Config, nodeid: str) -> dict[str, Any]:
    given, paths = config.invocation_params, config.getoption("file_or_dir")
    args, dropped = [], False
    for arg in map(os.fspath, given.args):
        is_value, dropped = dropped and not arg.startswith("-"), False
        if _NOT_FOR_A_RERUN.match(arg):
            dropped = "=" not in arg
        elif not is_value and arg not in paths and arg != "--":
            args.append(arg)
    args = secrets.mask_arguments(args)
    file, colons, name = nodeid.partition("::")
    test = f"{config.rootpath / file}{colons}{name}"
    args = [sys.executable, "-m", "pytest", *["--warden"] * ("--warden" not in args), *args, test]
    return {"folder": str(given.dir), "args": args, "command": shell_line(args)}


class SnapshotWriter:
    def __init__(self, config: pytest.Config, folder: Path | None) -> None:
        self._config, self._folder = config, folder
        self._taken: dict[tuple[Node | None, str], dict[str, Any]] = {}
        self._losses: dict[Node, Loss] = {}
        self._names: collections.Counter[str] = collections.Counter()
        self._trouble: OSError | None = None

    def pytest_warden_message(self, node: Node, message: Message) -> None:
        if isinstance(message, SnapshotParts):
            when, taken = message
            self._taken[None if when.startswith("collect") else node, when] = taken

    def pytest_warden_lost(self, node: Node, loss: Loss) -> None:
        self._losses[node] = loss

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            self._add(report, None, self._taken.pop((None, f"collect {report.nodeid}"), None))

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.outcome != "passed" and report.nodeid != faults.NODEID:
            node = getattr(report, "node", None)
            taken = self._taken.pop((node, report.when), None)
            if report.failed:
                self._add(report, node, taken)

    def _add(self, report: Any, node: Node | None, taken: dict[str, Any] | None) -> None:
        loss = self._losses.pop(node, None) if node and not taken else None
        if loss:
            taken = self._taken.pop((node, "hung"), None) or _from_stacks(loss)
            kind = loss.headline.partition(":")[0]
            taken["exceptions"] = [{"type": kind, "message": loss.text(), "relation": None}]
        # A strict xpass, say, fails without an exception.
        taken = taken or {
            "frames": [],
            "exceptions": [{"type": "Failed", "message": report.longreprtext, "relation": None}],
            "secrets": [],
        }
        made = complete(
            taken,
            {"stdout": report.capstdout, "stderr": report.capstderr, "log": report.caplog},
            test=report.nodeid,
            kind=_KINDS[loss.kind] if loss else "failure",
            phase=report.when,
            worker=node and node.number,
            rerun=rerun_command(self._config, report.nodeid),
        )
        self._config.hook.pytest_warden_snapshot(report=report, snapshot=made)
        if self._folder:
            self._write(self._folder, made)

    def _write(self, folder: Path, made: dict[str, Any]) -> None:
        test = made["test"]
        words = re.sub(r"[^A-Za-z0-9_]+", "-", test).strip("-")[-100:]
        name = f"{words}-{zlib.crc32(ascii(test).encode()):08x}-{made['phase']}"
        self._names[name] += 1
        name += f"-{self._names[name]}" * (self._names[name] > 1)
        try:
            folder.mkdir(parents=True, exist_ok=True)
            draft = folder / f".{name}.{os.getpid()}.tmp"
            text = json.dumps(made, indent=2, ensure_ascii=False)
            draft.write_text(f"{text}\n", encoding="utf-8", errors="replace")
            draft.replace(folder / f"{name}.json")
        except OSError as error:
            self._trouble = error

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if self._trouble:
            text = f"warden: warning: cannot write a snapshot: {self._trouble}"
            terminalreporter.write_line(text, yellow=True)
        elif count := self._names.total():
            terminalreporter.write_line(f"warden: {count} snapshot(s) in {self._folder}")


def _from_stacks(loss: Loss) -> dict[str, Any]:
    frames = snapshot.ends(loss.stacks.main_frames())[::-1]
    return {"frames": [snapshot.describe_line(*frame) for frame in frames], "secrets": []}
