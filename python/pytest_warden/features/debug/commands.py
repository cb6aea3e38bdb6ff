"""``pytest-warden debug`` and ``mcp``: one test file, run from the folder that it expects."""

from __future__ import annotations

import json
import os
import signal
import sys
from pathlib import Path

import pytest

from pytest_warden import _native
from pytest_warden.features.debug import settings
from pytest_warden.protocol.engine import Program
from pytest_warden.pytest_api import debugging
from pytest_warden.runtime import hosted, private
from pytest_warden.runtime.text import shell_line


def _args_and_folder(test: str, extra: list[str], snapshots: Path) -> tuple[list[str], Path]:
    """pytest's arguments, and its working folder."""
    given, colons, name = test.partition("::")
    file = Path(os.path.abspath(os.path.expanduser(given)))
    if not file.exists():
        raise pytest.UsageError(f"no such file: {given}")
    own = file if file.is_dir() else file.parent
    with_conftest = [folder for folder in (own, *own.parents) if (folder / "conftest.py").is_file()]
    folder = debugging.configured_root(file) or (with_conftest or [own])[-1]
    # With ./ in front, a name that starts with a hyphen is not taken for a flag.
    path = os.path.join(".", os.path.relpath(file, folder))
    args = ["-p", "warden", "-p", settings.ONE_RUN, "--warden", "-n", "1"]
    return [*args, f"--warden-snapshots={snapshots}", *extra, f"{path}{colons}{name}"], folder


def run(test: str, extra: list[str], dry_run: bool) -> int:
    with private.temp_folder() as snapshots:
        args, folder = _args_and_folder(test, ["-x", *extra], snapshots)
        if dry_run:
            commands = ["cd", str(folder)], [sys.executable, "-m", "pytest", *args]
            print(" && ".join(map(shell_line, commands)))
            return 0
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        code, report = _native.run_hosted(
            hosted.root_keeper(folder), hosted.pytest_program(args, folder)
        )
        taken = [json.loads(file.read_bytes()) for file in snapshots.glob("*.json")]
    without_snapshot = {"exit_code": code, "report": report}
    print(json.dumps(min(taken, key=lambda s: s["taken_at"], default=without_snapshot), indent=2))
    return code


def serve_mcp() -> int:
    def program(test: str, extra: list[str], snapshots: Path) -> Program:
        # A fork would come too late for breakpoints in code that runs at import.
        return hosted.pytest_program(
            *_args_and_folder(test, ["--warden-start=spawn", *extra], snapshots)
        )

    # Python's SIGINT handler would wait for the server to return. The keepers end its runs.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    _native.serve_mcp(hosted.root_keeper(Path.cwd()), program, hosted.command_program(Path.cwd()))
    return 0
