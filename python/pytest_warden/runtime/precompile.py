"""Sharing out the rewriting of test modules, in a run that has no bytecode yet.

Every worker imports every module, in the same order. A process claims a module before it compiles
it. The controller, and a worker whose next module another has claimed, compile from the end.
"""

from __future__ import annotations

import contextlib
import os
import sys
import zlib
from collections.abc import Iterator
from pathlib import Path

import pytest

from pytest_warden import _native
from pytest_warden.pytest_api import rewriting
from pytest_warden.runtime import discovery


class Precompiler:
    """One process's part. The claims are folders in ``run_folder``."""

    def __init__(self, config: pytest.Config, run_folder: Path) -> None:
        self._config, self._run_folder = config, run_folder
        is_cached = not sys.dont_write_bytecode and rewriting.is_in_use(config)
        self._is_useful = is_cached and _native.logical_cpus() > 1
        self.steps = self._compile_from_end() if self._is_useful else iter(())

    def _claim(self, source: Path) -> bool:
        try:
            (self._run_folder / f"compile-{zlib.crc32(os.fsencode(source))}").mkdir()
        except OSError:
            return False
        return True

    def _compile_from_end(self) -> Iterator[Path]:
        """Compiles one module at each step, until it reaches one that an earlier run has cached."""
        config = self._config
        for argument in reversed(config.args):
            for source in discovery.last_first(config, config.invocation_params.dir / argument):
                if not self._claim(source):
                    continue
                # If the module cannot be read or compiled, a worker will report why.
                with contextlib.suppress(Exception):
                    if not rewriting.cache(config, source):
                        return
                yield source

    def before_import(self, source: Path) -> None:
        """Returns when the module is cached or is this worker's to compile, or nothing else is."""
        if (
            self._is_useful
            and not rewriting.cache_file(source).exists()
            and not self._claim(source)
        ):
            for _ in self.steps:
                if rewriting.cache_file(source).exists():
                    break
