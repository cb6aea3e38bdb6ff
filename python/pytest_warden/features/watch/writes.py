"""Telling the host which source files the run writes itself.

The host would otherwise take those writes for the user's saves, and rerun for ever.
"""

from __future__ import annotations

import contextlib
import functools
import os
from typing import Any

from pytest_warden.runtime import audit

_CODE = (".py", ".ini", ".toml", ".cfg", ".coveragerc", ".env")
_open, _write, _close = os.open, os.write, os.close


@functools.cache
def report_to(log: str) -> None:
    def record(event: str, args: tuple[Any, ...]) -> None:
        if event == "open":
            paths = args[:1] if args[2] & (os.O_WRONLY | os.O_RDWR) else ()
        else:
            paths = args[: 2 if event == "os.rename" else 1]
        for path in paths:
            if isinstance(path, (str, os.PathLike)) and str(path).endswith(_CODE):
                with contextlib.suppress(OSError):
                    fd = _open(log, os.O_WRONLY | os.O_APPEND)
                    _write(fd, os.fsencode(os.path.abspath(path)) + b"\0")
                    _close(fd)

    audit.listen(("open", "os.rename", "os.remove"), record)
