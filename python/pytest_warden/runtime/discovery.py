"""The test modules that pytest is likely to collect, found without importing any."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Iterator
from pathlib import Path

import pytest

from pytest_warden.config.settings import NARROWING
from pytest_warden.pytest_api import rewriting

_TEST_FUNCTION = re.compile(rb"^\s*(?:async )?def test", re.MULTILINE)


def last_first(config: pytest.Config, path: Path) -> Iterator[Path]:
    """The test modules under ``path``, in the reverse of pytest's collection order."""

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
                yield from last_first(config, below)
        elif below.suffix == ".py" and matches(below, "python_files"):
            yield below


def expected_units(config: pytest.Config, by_file: bool, most: int) -> int:
    """A low guess at how many workers will have something to do, so that they can start at once."""
    known = config.known_args_namespace
    folder = config.invocation_params.dir
    if any(getattr(known, name, None) for name in NARROWING):
        return 1
    paths = [folder / argument for argument in known.file_or_dir]
    paths = paths or [config.rootpath / path for path in config.getini("testpaths")] or [folder]
    units = 0
    for file in (file for path in paths for file in last_first(config, path)):
        with contextlib.suppress(OSError):
            tests = len(_TEST_FUNCTION.findall(file.read_bytes()))
            units += min(tests, 1) if by_file or known.markexpr else tests
        if units >= most:
            return most
    return max(units, 1)
