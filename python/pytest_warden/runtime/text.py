"""Making text from users safe and short enough for a terminal."""

from __future__ import annotations

import shlex
import subprocess
import sys


def printable(text: str) -> str:
    """Escapes what a terminal would act on, so that one line stays one line."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def shorten(text: str, length: int) -> str:
    return text if len(text) <= length else text[: max(length - 3, 0)] + "..."


def shell_line(args: list[str]) -> str:
    return subprocess.list2cmdline(args) if sys.platform == "win32" else shlex.join(args)
