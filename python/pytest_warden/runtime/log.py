"""The debug log, which ``PYTEST_WARDEN_LOG=FILE`` turns on in every process of a run."""

from __future__ import annotations

import os

from pytest_warden import _native
from pytest_warden.runtime.errors import WardenError

VARIABLE = "PYTEST_WARDEN_LOG"


def start() -> None:
    if path := os.environ.get(VARIABLE):
        try:
            _native.start_log(os.path.abspath(os.path.expanduser(path)))
        except OSError as error:
            hint = f"set {VARIABLE} to a file that you can write to"
            raise WardenError(f"cannot write the log {path}: {error}", hint) from None


def debug(text: str) -> None:
    """Adds a line if the log is on. ``logging`` is not used, because tests configure it."""
    _native.log(text.encode("utf-8", "backslashreplace").decode())
