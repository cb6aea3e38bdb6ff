"""What the host asks of one run. The host writes a JSON file, and names it in a variable."""

from __future__ import annotations

import functools
import os
from pathlib import Path
from typing import Literal, TypedDict

VARIABLE = "PYTEST_WARDEN_REQUEST"


class SelectedTests(TypedDict):
    """The tests to run. Without nodes, the whole suite."""

    # The ids of tests, classes, files or folders.
    nodes: list[str]
    # Whether the run waits for a debugger.
    debug: bool
    # Why the run starts. See ``warden_ui::selection::Reason``.
    reason: Literal["request", "save", "confirmation"]


class Run(TypedDict):
    """The part of a request that differs from run to run."""

    number: int
    selection: SelectedTests
    # The ids of the tests that failed earlier.
    failed: list[str]
    # The files that the user has saved.
    saved: list[str]
    # Where the run lists the files that it reads and writes, if the host watches files.
    access_log: str | None


class Request(TypedDict):
    """The content of the request file."""

    # pytest's arguments, each as hexadecimal bytes.
    args: list[str]
    # The address and hexadecimal secret with which to get the host's terminal.
    terminal: tuple[str, str]
    # The key with which to connect to the host.
    key: str
    run: Run
    # The folder of the request file. This key is added on reading.
    folder: str


@functools.cache
def _read(path: str) -> Request:
    import json

    request: Request = json.loads(Path(path).read_bytes())
    request["folder"] = os.path.dirname(path)
    return request


def current() -> Request | None:
    """``None`` unless a host started this run."""
    path = os.environ.get(VARIABLE)
    return _read(path) if path else None
