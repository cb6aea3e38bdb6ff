"""Compiling test modules in the idle controller, last first, while the first worker collects."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Iterator
from pathlib import Path

import pytest

from pytest_warden import _native
from pytest_warden.controller import discovery
from pytest_warden.pytest_api import rewriting


def steps(config: pytest.Config) -> Iterator[Path]:
    """Compiles one module at each step, until it reaches one that is already cached."""
    if sys.dont_write_bytecode or not rewriting.is_in_use(config) or _native.logical_cpus() < 2:
        return
    for argument in reversed(config.args):
        for source in discovery.last_first(config, config.invocation_params.dir / argument):
            # If the module cannot be read or compiled, the worker will report why.
            with contextlib.suppress(Exception):
                if not rewriting.cache(config, source):
                    return
            yield source
