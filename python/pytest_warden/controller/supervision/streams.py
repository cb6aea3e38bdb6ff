"""The controller's standard streams: filling closed ones, and noticing a slow reader."""

from __future__ import annotations

import os
import select
import sys


def fill_closed_descriptors() -> list[int]:
    """Opens the null device as each closed standard descriptor, and returns those descriptors.

    Otherwise one of our sockets would get the number, and pytest's capture would replace it.
    """
    filled = []
    while (fd := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(fd, True)
        filled.append(fd)
    os.close(fd)
    return filled


class Output:
    """Copies of standard output and error, which pytest's capture does not redirect."""

    def __init__(self) -> None:
        self.stdout, self.stderr = os.dup(1), os.dup(2)

    def is_blocked(self) -> bool:
        """Whether a write would have to wait for the reader. Windows cannot tell."""
        if sys.platform == "win32":
            return False
        try:
            return len(select.select([], [self.stdout, self.stderr], [], 0)[1]) < 2
        except (OSError, ValueError):
            return False

    def close(self) -> None:
        os.close(self.stdout)
        os.close(self.stderr)


def flush() -> None:
    """Flushes standard output and error, where they are still open."""
    for stream in filter(None, (sys.stdout, sys.stderr)):
        try:
            stream.flush()
        except (OSError, ValueError):
            continue


def print_error(text: str) -> None:
    """Writes to standard error after what is buffered for standard output."""
    flush()
    try:
        if sys.stderr:
            print(text, file=sys.stderr, flush=True)
    except (OSError, ValueError):
        return
