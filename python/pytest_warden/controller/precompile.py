"""While the first worker collects from the front, the idle controller compiles from the back."""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Iterator
from pathlib import Path

import pytest

from pytest_warden import _native
from pytest_warden.private import rewriting


def steps(config: pytest.Config) -> Iterator[Path]:
    """Compiles one module at each step, until it meets one that is done."""
    if sys.dont_write_bytecode or not rewriting.is_in_use(config) or _native.logical_cpus() < 2:
        return
    for argument in reversed(config.args):
        for source in _last_first(config, config.invocation_params.dir / argument):
            # If it cannot be read or compiled, the worker will say why.
            with contextlib.suppress(Exception):
                if not rewriting.cache(config, source):
                    return
            yield source


def _last_first(config: pytest.Config, path: Path) -> Iterator[Path]:
    def matches(path: Path, key: str) -> bool:
        return any(rewriting.fnmatch_ex(pattern, path) for pattern in config.getini(key))

    try:
        # pytest takes folders before files, each by name.
        entries = sorted(os.scandir(path), key=lambda e: (e.is_file(), e.name), reverse=True)
    except (OSError, ValueError):
        if path.suffix == ".py":
            yield path
        return
    for entry in entries:
        below = Path(entry.path)
        if entry.is_dir(follow_symlinks=False):
            if not matches(below, "norecursedirs") and not os.path.exists(below / "pyvenv.cfg"):
                yield from _last_first(config, below)
        elif below.suffix == ".py" and matches(below, "python_files"):
            yield below
