"""The command lines of the helper processes that a run starts."""

from __future__ import annotations

import subprocess
import sys
from pathlib import Path

import pytest

from pytest_warden.protocol.inputs import INVOCATION_FILE

_WORKER = """\
import marshal, sys
with open(sys.argv[1], "rb") as file:
    sys.path[:], invocation = marshal.load(file)
from pytest_warden.worker.bootstrap import main
main(invocation, sys.argv[2])
"""


def python_command(code: str) -> list[str]:
    """The command that runs the code with the flags of this interpreter."""
    flags: list[str] = subprocess._args_from_interpreter_flags()  # type: ignore[attr-defined]
    return [sys.executable, *flags, "-c", code]


def worker_command(run_folder: Path) -> list[str]:
    return [*python_command(_WORKER), str(run_folder / INVOCATION_FILE)]


def path_before_pytest(config: pytest.Config) -> list[str]:
    """``sys.path`` without the entries of the ``pythonpath`` setting, which pytest adds again."""
    added = [str(folder) for folder in config.getini("pythonpath")]
    path = list(map(str, sys.path))
    return path[len(added) :] if path[: len(added)] == added else path
