"""The start of a run under a host, in a new process."""

from __future__ import annotations

import os
import sys
from pathlib import Path

from pytest_warden.features.watch import request
from pytest_warden.runtime import accesses, bytecode, hosted, terminal_sharing


def main() -> None:
    hosted.connect()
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
        bytecode.remove_stale(Path(saved))
    if log := host_request["run"]["access_log"]:
        accesses.log_to(log)
    debug = ["--warden-debug-from-start"] if host_request["run"]["selection"]["debug"] else []
    sys.argv[1:] = [*debug, *(os.fsdecode(bytes.fromhex(arg)) for arg in host_request["args"])]
    hosted.run_pytest()
