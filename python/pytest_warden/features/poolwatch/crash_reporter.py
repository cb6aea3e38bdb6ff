"""A small process that writes the report if a test takes an unsupervised pytest down with it."""

from __future__ import annotations

import contextlib
import dataclasses
import os
import subprocess
import sys
import time
from collections.abc import Iterator

import pytest_warden
from pytest_warden import _native
from pytest_warden.features.poolwatch.request import Request

# pytest's own code for an internal error.
_CRASHED = 3
# The program imports nothing unless pytest exits without writing to the pipe.
_PROGRAM = """\
import sys
if not sys.stdin.read(1):
    sys.path.append(sys.argv[1])
    from pytest_warden.features.poolwatch.crash_reporter import Request, write_report
    write_report(sys.argv[2], {request!a})
"""


@contextlib.contextmanager
def running(log: str, request: Request) -> Iterator[None]:
    packages = os.path.dirname(pytest_warden.__path__[0])
    command = [sys.executable, "-I", "-S", "-c", _PROGRAM.format(request=request), packages, log]
    # A process group of its own keeps Ctrl-C from reaching the reporter.
    flags = getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0)
    process = subprocess.Popen(
        command, stdin=subprocess.PIPE, start_new_session=True, creationflags=flags
    )
    try:
        yield
    finally:
        process.communicate(b".")


def write_report(log: str, request: Request) -> None:
    recording = _native.Recording.from_observation_log(log, time.time(), has_crashed=True)
    recording.report(dataclasses.replace(request, exit_status=_CRASHED))
    os.unlink(log)
