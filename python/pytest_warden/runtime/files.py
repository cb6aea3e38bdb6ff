"""File descriptors, and reading files in ways that a test's patches do not reach."""

from __future__ import annotations

import os
import sys

from pytest_warden import _native


def raw_file(fd: int) -> _native.RawFile:
    """Wraps a descriptor for native reads and writes, which a test cannot patch."""
    if sys.platform == "win32":
        import msvcrt

        return _native.RawFile(msvcrt.get_osfhandle(fd))
    return _native.RawFile(fd)


def as_text(data: bytes) -> str:
    return data.decode("utf-8", "replace")


def identity(fd: int) -> tuple[int, int]:
    """The device and inode of the file behind a descriptor."""
    status = os.fstat(fd)
    return status.st_dev, status.st_ino


def descriptors() -> dict[int, tuple[int, int]]:
    """Each open descriptor and the identity of its file. Linux only."""
    found = {}
    for fd in map(int, os.listdir("/proc/self/fd")):
        try:
            found[fd] = identity(fd)
        except OSError:
            continue  # The descriptor of the listing itself.
    return found


def redirect(source: int, targets: list[int]) -> None:
    """Points each target descriptor at the file behind ``source``."""
    for target in targets:
        os.dup2(source, target, inheritable=os.get_inheritable(target))
