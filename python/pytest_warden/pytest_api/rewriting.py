"""pytest's cache of test modules with their asserts rewritten."""

from __future__ import annotations

import warnings
from pathlib import Path

import pytest
from _pytest.assertion import rewrite
from _pytest.pathlib import fnmatch_ex

__all__ = ["fnmatch_ex"]


def is_in_use(config: pytest.Config) -> bool:
    state = config.stash.get(rewrite.assertstate_key, None)
    return state is not None and state.hook is not None


def cache_file(source: Path) -> Path:
    return rewrite.get_cache_dir(source) / (source.stem + rewrite.PYC_TAIL)


def cache(config: pytest.Config, source: Path) -> bool:
    """Compiles a module without importing it. False if it is cached, or cannot be."""
    pyc = cache_file(source)
    if rewrite._read_pyc(source, pyc) is not None or not rewrite.try_makedirs(pyc.parent):
        return False
    with warnings.catch_warnings(record=True) as raised:
        warnings.simplefilter("always")
        stamp, code = rewrite._rewrite_test(source, config)
    # Only compiling raises the warning. The module stays out of the cache, so that the worker
    # compiles it and reports the warning.
    state = config.stash[rewrite.assertstate_key]
    return bool(raised) or rewrite._write_pyc(state, code, stamp, pyc)
