"""Flags, environment and ini keys, read and checked. A flag beats the rest."""

from __future__ import annotations

import argparse
import dataclasses
import math
import os
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import pytest

from pytest_warden import _native
from pytest_warden.private import parser

T = TypeVar("T")

MAX_WORKERS = 1024
DEFAULT_GRACE = 5.0
DEFAULT_COLLECT_TIMEOUT = 600.0
SLOW_AFTER = 60.0

_DISTS = ("test", "loadfile", "loadscope", "loadgroup")
_XDIST_DISTS = {"no": None, "load": "test", "worksteal": "test"} | {d: d for d in _DISTS[1:]}
_REFUSED = {
    "tx": "--tx",
    "px": "--px",
    "rsyncdir": "--rsyncdir",
    "looponfail": "--looponfail",
    "ramp": "--ramp",
}


@dataclasses.dataclass(frozen=True)
class Settings:
    workers: int
    start: str
    dist: str
    work_stealing: bool
    chunk_size: int | None
    history: Path
    quarantine: bool
    timeout: float | None
    func_only: bool
    session_timeout: float | None
    collect_timeout: float | None
    grace: float
    leaks: str
    max_memory: int | None
    max_crashes: int | None
    max_failures: int
    disabled_plugins: list[str]
    slow_after: float = SLOW_AFTER

    @property
    def exit_limit(self) -> float | None:
        """The deadline of each phase after the tests. A very short timeout is no measure for it."""
        return self.timeout and max(self.timeout, self.grace)

    @property
    def needs_supervision(self) -> bool:
        return bool(self.timeout or self.session_timeout or self.max_memory or self.quarantine)


def seconds(value: object) -> float:
    number = float(str(value))
    if not math.isfinite(number) or number < 0:
        raise ValueError(value)
    return number


def _at_least(least: int) -> Callable[[str], int]:
    def convert(text: str) -> int:
        if int(text) < least:
            raise ValueError(text)
        return int(text)

    return convert


def _workers(text: str) -> int:
    if text in ("auto", "logical"):
        return _native.physical_cpus() if text == "auto" else _native.logical_cpus()
    if text.endswith("%") and seconds(text[:-1]) > 0:
        count = max(1, int(_native.logical_cpus() * float(text[:-1]) / 100))
    else:
        count = int(text)
    if not 0 <= count <= MAX_WORKERS:
        raise ValueError(text)
    return count


def _size(text: str) -> int:
    match = re.fullmatch(r"([\d.]+) *([KMGT])(I?B)?", text.upper())
    size = int(float(match[1]) * 1024 ** ("KMGT".index(match[2]) + 1)) if match else int(text)
    if not 1 << 20 <= size < 1 << 63:
        raise ValueError(text)
    return size


def _switch(text: str) -> bool:
    words = ["false", "true", "no", "yes", "off", "on", "0", "1", "n", "y", "f", "t"]
    return bool(words.index(text.lower()) % 2)


def _one_of(*choices: str) -> tuple[str, Callable[[str], str]]:
    return f"one of {', '.join(choices)}", lambda text: choices[choices.index(text)]


# What a setting takes: in words, and as a function that raises ValueError on all else.
_SECONDS = ("a number of seconds, 0 or more", seconds)
_POSITIVE = ("a positive integer", _at_least(1))
_SWITCH = ("true or false", _switch)
_WORKERS = (
    f"a number from 0 to {MAX_WORKERS}, a percentage such as 50%, auto or logical",
    _workers,
)
_SIZE = ("a size of at least 1M, such as 512M or 2G", _size)
_PATH = ("a path", str)


class _Sources:
    def __init__(self, config: pytest.Config, options: argparse.Namespace) -> None:
        self._config = config
        self._options = options

    def flag(self, flag: str, dest: str | None = None) -> tuple[str, object]:
        return flag, getattr(self._options, dest or flag[2:].replace("-", "_"), None)

    def ini(self, name: str) -> tuple[str, object]:
        return f"the {name} setting", parser.ini_text(self._config, name) or None

    def own(self, name: str) -> tuple[tuple[str, object], ...]:
        return self.flag(f"--warden-{name}"), self.ini(f"warden_{name.replace('-', '_')}")


def _env(name: str) -> tuple[str, object]:
    return name, os.environ.get(name) or None


def _first(kind: tuple[str, Callable[[str], T]], *sources: tuple[str, object]) -> T | None:
    takes, convert = kind
    for name, value in sources:
        if value is not None:
            try:
                return convert(str(value).strip())
            except ValueError:
                raise pytest.UsageError(f"{name} takes {takes}, not {value!r}") from None
    return None


def read(config: pytest.Config, options: argparse.Namespace) -> Settings:
    """``options`` is ``known_args_namespace`` until the conftests load, then ``config.option``."""
    given = _Sources(config, options)
    _refuse(options)
    timeouts = given.flag("--timeout"), _env("PYTEST_TIMEOUT"), given.ini("timeout")
    timeout = _first(_SECONDS, *timeouts) or None
    session = _first(_SECONDS, given.flag("--session-timeout"), given.ini("session_timeout"))
    collect = _first(_SECONDS, *given.own("collect-timeout"))
    if collect is None and timeout:
        collect = max(timeout, DEFAULT_COLLECT_TIMEOUT)
    grace = _first(_SECONDS, *given.own("grace"))
    xdist = _first(_one_of(*_XDIST_DISTS), given.flag("--dist")) or "no"
    own_flag, own_ini = given.own("dist")
    dist = _first(_one_of(*_DISTS), own_flag, ("--dist", _XDIST_DISTS[xdist]), own_ini)
    disabled = str(given.ini("warden_disable_worker_plugin")[1] or "").replace(",", " ").split()
    return Settings(
        workers=_worker_count(config, given),
        start=_start(given),
        dist=dist or "test",
        work_stealing=_first(_SWITCH, *given.own("work-stealing")) or xdist == "worksteal",
        chunk_size=_first(_POSITIVE, *given.own("chunk-size")),
        history=_history(config, given),
        quarantine=bool(_first(_SWITCH, *given.own("quarantine-flaky"))),
        timeout=timeout,
        func_only=bool(_first(_SWITCH, given.ini("timeout_func_only"))),
        session_timeout=session or None,
        collect_timeout=collect or None,
        grace=DEFAULT_GRACE if grace is None else grace,
        leaks=_first(_one_of("kill", "fail", "keep"), *given.own("leaks")) or "kill",
        max_memory=_first(_SIZE, *given.own("max-memory")),
        max_crashes=_first(
            ("an integer, 0 or more", _at_least(0)),
            given.flag("--max-worker-restart", "maxworkerrestart"),
        ),
        max_failures=max(0, options.maxfail or 0),
        disabled_plugins=[*(options.warden_disable_worker_plugin or ()), *disabled],
    )


def _refuse(options: argparse.Namespace) -> None:
    flags = [flag for dest, flag in _REFUSED.items() if getattr(options, dest, None)]
    if options.dist == "each":
        flags.append("--dist=each")
    if flags:
        raise pytest.UsageError(
            f"{flags[0]} has no meaning under --warden, which runs each test once, on this machine"
        )


def _worker_count(config: pytest.Config, given: _Sources) -> int:
    sources = [given.flag("--numprocesses"), given.ini("warden_numprocesses")]
    wanted = next((value for _, value in sources if value is not None), None)
    if wanted in ("auto", "logical"):
        hook = "pytest_xdist_auto_num_workers"
        asked = getattr(config.hook, hook)(config=config)
        sources[:0] = [(hook, asked), _env("PYTEST_XDIST_AUTO_NUM_WORKERS")]
    count = _first(_WORKERS, *sources)
    most = _first(_POSITIVE, given.flag("--maxprocesses")) or MAX_WORKERS
    # The next run skips all before the failure, so each of those tests must have run.
    if any(given.flag(flag)[1] for flag in ("--stepwise", "--stepwise-skip", "--stepwise-reset")):
        most = 1
    return min(1 if count is None else count, most)


def _start(given: _Sources) -> str:
    start = _first(_one_of("auto", "fork", "spawn"), *given.own("start")) or "auto"
    if sys.platform == "linux":
        return start
    if start == "fork":
        raise pytest.UsageError("--warden-start=fork works on Linux only; use auto or spawn")
    return "spawn"


def _history(config: pytest.Config, given: _Sources) -> Path:
    flag, ini = given.own("history-db")
    folder = config.invocation_params.dir if flag[1] else config.rootpath
    path = _first(_PATH, flag, ini) or ".pytest_warden/history.sqlite3"
    return folder / os.path.expanduser(path)
