"""The start of a run under a host, in a new process."""

from __future__ import annotations

import contextlib
import importlib.util
import os
import sys
from pathlib import Path

from pytest_warden import _native
from pytest_warden.features.watch import request
from pytest_warden.runtime import accesses, hosted, terminal_sharing


def main() -> None:
    _native.connect_to_host(sys.argv[1])
    host_request = request.current()
    assert host_request
    address, secret = host_request["terminal"]
    # Standard error stays with the host, which shows it on the page if pytest cannot start.
    for standard, fd in enumerate(terminal_sharing.take((address, bytes.fromhex(secret)))):
        if standard < 2:
            os.dup2(fd, standard)
        os.close(fd)
    sys.stdout.reconfigure(line_buffering=os.isatty(1))  # type: ignore[union-attr]
    for saved in host_request["run"]["saved"]:
        _forget_bytecode(saved)
    if log := host_request["run"]["access_log"]:
        accesses.log_to(log)
    debug = ["--warden-debug-from-start"] if host_request["run"]["selection"]["debug"] else []
    sys.argv[1:] = [*debug, *(os.fsdecode(bytes.fromhex(arg)) for arg in host_request["args"])]
    hosted.run_pytest()


def _forget_bytecode(source: str) -> None:
    """Python checks bytecode by the source's size and second, which two saves can share."""
    if source.endswith(".py"):
        folder, prefix = Path(importlib.util.cache_from_source(source)).parent, Path(source).stem
        with contextlib.suppress(OSError):
            for cached in folder.iterdir():
                if cached.name.startswith(f"{prefix}.") and cached.suffix == ".pyc":
                    cached.unlink()
