"""Cached bytecode that Python would take for up to date, though it is not."""

from __future__ import annotations

import contextlib
import importlib.util
from pathlib import Path


def remove_stale(source: Path) -> None:
    """Python checks bytecode by the source's size and second, which two saves can share."""
    if source.suffix != ".py":
        return
    with contextlib.suppress(OSError):
        status = source.stat()
        for cached in Path(importlib.util.cache_from_source(str(source))).parent.iterdir():
            is_its_own = cached.name.startswith(f"{source.stem}.") and cached.suffix == ".pyc"
            if is_its_own and cached.stat().st_mtime <= max(status.st_mtime, status.st_ctime):
                cached.unlink()
