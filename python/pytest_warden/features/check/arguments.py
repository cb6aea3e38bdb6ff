"""Changing a run's arguments, which by now include ``addopts`` and ``PYTEST_ADDOPTS``."""

from __future__ import annotations

import re

import pytest

from pytest_warden import _native
from pytest_warden.config.values import SWITCH, TEXT, Sources, first
from pytest_warden.features.check.request import Request
from pytest_warden.pytest_api import parser

# More workers would rarely show another difference, and each worker costs a collection.
_MAX_DEFAULT_WORKERS = 8
_INTERACTIVE = ("watch", "ui", "debug", "debug-from-start")
_SHARE_OF_CPUS = re.compile(r"(-n=?|--numprocesses=)?[\d.]+%")


def apply(config: pytest.Config, args: list[str], request: Request, extra: list[str]) -> None:
    """Edit ``args`` in place. Of two values for one flag, pytest takes the later."""
    if request.supervised:
        _refuse_other_modes(config)
        args[:0] = ["--warden", *_default_workers(config)]
    else:
        _drop_shares_of_cpus(args)
        extra = ["--no-warden", *extra]
    if request.workers or (request.workers == 0 and _asks_xdist_for_workers(config)):
        extra = [f"--numprocesses={request.workers}", *extra]
    # With -x, parallel workers would stop at other tests than a serial run does.
    end = args.index("--") if "--" in args else len(args)
    args[end:end] = ["--maxfail=0", *extra]
    parser.parse_again(config, args)


def _refuse_other_modes(config: pytest.Config) -> None:
    given = Sources(config, config.known_args_namespace)
    flags = [f"--warden-{name}" for name in _INTERACTIVE if first(SWITCH, *given.own(name))]
    if first(TEXT, *given.own("shard")):
        flags.append("--warden-shard")
    if config.known_args_namespace.no_warden:
        flags.append("--no-warden")
    if flags:
        raise pytest.UsageError(f"check compares two whole runs, and cannot do so with {flags[0]}")


def _default_workers(config: pytest.Config) -> list[str]:
    if parser.ini_text(config, "warden_numprocesses"):
        return []
    return [f"--numprocesses={max(2, min(_native.physical_cpus(), _MAX_DEFAULT_WORKERS))}"]


def _asks_xdist_for_workers(config: pytest.Config) -> bool:
    """Without xdist these options do not exist yet, and warden's own have no effect."""
    known = vars(config.known_args_namespace)
    return known.get("numprocesses") is not None or bool(known.get("tx"))


def _drop_shares_of_cpus(args: list[str]) -> None:
    """xdist refuses ``-n 50%`` even if a later ``-n`` overrides it."""
    for index, arg in enumerate(args):
        match = _SHARE_OF_CPUS.fullmatch(arg)
        if match and (match[1] or args[index - 1] in ("-n", "--numprocesses")):
            args[index] = f"{match[1] or ''}0"
