"""Replacing an earlier run's result file at once, so that a failed start cannot leave it behind."""

from __future__ import annotations

import argparse
import contextlib
import os
import shlex

import pytest

from pytest_warden.config.values import Sources
from pytest_warden.features.shards import file_format, settings
from pytest_warden.pytest_api import parser

_IS_WRITTEN = pytest.StashKey[bool]()


def write(config: pytest.Config, shard: settings.Shard) -> None:
    """Writes a result file that says only that its shard has not started."""
    config.stash[_IS_WRITTEN] = True
    file_format.Writer(shard.results, file_format.header(shard)).close()


def write_after_failed_start(config: pytest.Config) -> None:
    """For a failure that may have come before pytest had parsed the command line."""
    if _IS_WRITTEN in config.stash or "PYTEST_WARDEN_WORKER" in os.environ:
        return
    flags = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    for flag in ("--warden-shard", "--warden-shard-results"):
        flags.add_argument(flag, nargs="?")
    # pytest is about to report the first error, which one from here must not hide.
    with contextlib.suppress(pytest.UsageError, ValueError, AttributeError):
        args = [
            *shlex.split(parser.ini_text(config, "addopts") or ""),
            *shlex.split(os.environ.get("PYTEST_ADDOPTS", "")),
            *map(str, config.invocation_params.args),
        ]
        shard = settings.read(Sources(config, flags.parse_known_args(args)[0]))
        if shard and any(arg.startswith("--warden") for arg in args):
            write(config, shard)
