"""``pytest-warden replay``: starting a pytest that runs what a record says."""

from __future__ import annotations

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from pytest_warden.features.replay import invocation, record
from pytest_warden.features.replay.replaying import Request, chosen_attempts


def run(
    path: Path | None,
    worker: str | None,
    until: str | None,
    only: list[str],
    extra: list[str],
    has_new_args: bool,
) -> int:
    found = record.newest_first(path)
    if not found:
        raise pytest.UsageError("no run has left a record here: run pytest --warden, or name one")
    recorded = record.read(found[0])
    if worker is not None and not worker.removeprefix("gw").isdecimal():
        raise pytest.UsageError(f"--worker takes a number or a name such as gw1, not {worker!r}")
    number = None if worker is None else int(worker.removeprefix("gw"))
    started = invocation.of(recorded, extra, has_new_args)
    request = Request(str(recorded.path), number, until, only, extra, started.notes)
    workers = {attempt.worker for attempt in chosen_attempts(recorded, request)}

    own = ["--warden", f"--warden-replay={json.dumps(request)}", invocation.WITHOUT_FEATURES]
    own.append(f"--numprocesses={1 if recorded.header['is_single'] else len(workers)}")
    end = started.args.index("--") if "--" in started.args else len(started.args)
    script = shutil.which("pytest", path=os.path.dirname(sys.executable))
    is_module = started.imports_from_folder or not script or sys.platform == "win32"
    program = [sys.executable, *(["-m", "pytest"] if is_module else [str(script)])]
    command = started.with_hash_secret([*program, *started.args[:end], *own, *started.args[end:]])
    if sys.platform != "win32":
        os.chdir(started.folder)
        os.execve(command[0], command, started.environ())
    return subprocess.call(command, cwd=started.folder, env=started.environ())
