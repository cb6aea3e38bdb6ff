"""Flags, environment and ini keys, read and checked. A flag takes precedence."""

from __future__ import annotations

import argparse
import dataclasses
import re
import sys
from pathlib import Path
from typing import NamedTuple

import pytest

from pytest_warden import _native
from pytest_warden.config.values import (
    POSITIVE,
    SECONDS,
    SWITCH,
    Source,
    Sources,
    env,
    first,
    integer,
    one_of,
    seconds,
)
from pytest_warden.protocol.engine import EngineSettings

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


# With one of these options, the number of tests to run is known only after collection.
NARROWING = ("keyword", "lf", "stepwise", "deselect")


class Needs(NamedTuple):
    """What a feature asks of the run, from its ``pytest_warden_needs`` hook."""

    # A worker even under -n 0.
    supervision: bool = False
    # The engine's timeline events, and each attempt's CPU time and memory.
    timeline: bool = False
    # The list of the tests that history shows to be flaky. Their failures will not count.
    quarantine: bool = False
    # The history is neither read nor written.
    without_history: bool = False
    one_worker: bool = False
    # One worker is enough. It is still a worker of a parallel run, if the user asked for that.
    is_brief: bool = False
    # Workers as xdist has them, even if there is only one.
    parallel: bool = False
    # No fork of a worker that has collected, and none of the controller.
    spawn: bool = False
    # No fork of the controller.
    new_python: bool = False
    # The workers' PYTHONHASHSEED, unless the user has set one.
    hash_seed: str | None = None
    # The folder in which the run's own folder is made.
    temp_parent: str | None = None


class Deadlines(NamedTuple):
    """The run's time limits, in seconds."""

    timeout: float | None
    func_only: bool
    session_timeout: float | None
    collect_timeout: float | None


@dataclasses.dataclass(frozen=True)
class Settings:
    """The settings of the core. Each feature reads its own."""

    workers: int
    # Whether the user has asked for a parallel run, though perhaps only one worker will start.
    is_parallel: bool
    # Whether a conftest may yet change the number of workers.
    is_automatic: bool
    output: str
    start: str
    dist: str
    work_stealing: bool
    chunk_size: int | None
    history: Path
    deadlines: Deadlines
    grace: float
    leaks: str
    max_memory: int | None
    memory_budget: int | None
    max_crashes: int | None
    max_failures: int
    disabled_plugins: list[str]
    needs: Needs

    @property
    def exit_limit(self) -> float | None:
        """The deadline of each phase after the tests.

        It is at least the grace period, because a very short test timeout would be too tight.
        """
        timeout = self.deadlines.timeout
        return timeout and max(timeout, self.grace)

    @property
    def needs_supervision(self) -> bool:
        limits = self.deadlines.timeout or self.deadlines.session_timeout or self.max_memory
        return bool(limits or self.needs.supervision)

    def for_engine(self) -> EngineSettings:
        return EngineSettings(
            workers=self.workers,
            work_stealing=self.work_stealing,
            chunk_size=self.chunk_size,
            max_failures=self.max_failures,
            max_crashes=self.max_crashes,
            grace=self.grace,
            timeout=self.deadlines.timeout,
            collect_timeout=self.deadlines.collect_timeout,
            session_timeout=self.deadlines.session_timeout,
            slow_after=SLOW_AFTER,
            max_memory=self.max_memory,
            memory_budget=self.memory_budget,
            leaks=self.leaks,
            history=None if self.needs.without_history else self.history,
            quarantine=self.needs.quarantine,
            has_timeline=self.needs.timeline,
        )


def count_workers(text: str) -> int:
    if text.lower() in ("auto", "logical"):
        return _native.physical_cpus() if text.lower() == "auto" else _native.logical_cpus()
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


_WORKERS = (
    f"a number from 0 to {MAX_WORKERS}, a percentage such as 50%, auto or logical",
    count_workers,
)
_SIZE = ("a size of at least 1M, such as 512M or 2G", _size)


def read(given: Sources) -> Settings:
    config, options = given.config, given.options
    _refuse(options)
    grace = first(SECONDS, *given.own("grace"))
    xdist = first(one_of(*_XDIST_DISTS), given.flag("--dist")) or "no"
    own_flag, own_ini = given.own("dist")
    dist = first(one_of(*_DISTS), own_flag, ("--dist", _XDIST_DISTS[xdist]), own_ini)
    disabled = str(given.ini("warden_disable_worker_plugin")[1] or "").replace(",", " ").split()
    disabled += options.warden_disable_worker_plugin or ()
    start = _start(given)
    needs = _gather_needs(given)
    most = 1 if needs.one_worker else _most_workers(given)
    is_automatic = _wanted_workers(given) in ("auto", "logical")
    workers = min(_worker_count(config, options, is_automatic), most)
    return Settings(
        workers=min(workers, 1) if needs.is_brief else workers,
        # A plugin that is turned off in the workers must run in the controller, as under xdist.
        is_parallel=workers > 1 or (is_automatic and most > 1) or needs.parallel or bool(disabled),
        is_automatic=is_automatic and not needs.is_brief,
        output=first(one_of("lines", "dots"), *given.own("output")) or "lines",
        start="spawn" if needs.spawn else start,
        dist=dist or "test",
        work_stealing=first(SWITCH, *given.own("work-stealing")) or xdist == "worksteal",
        chunk_size=first(POSITIVE, *given.own("chunk-size")),
        history=given.own_path("history-db") or config.rootpath / ".pytest_warden/history.sqlite3",
        deadlines=read_deadlines(given),
        grace=DEFAULT_GRACE if grace is None else grace,
        leaks=first(one_of("kill", "fail", "keep"), *given.own("leaks")) or "kill",
        max_memory=first(_SIZE, *given.own("max-memory")),
        memory_budget=first(_SIZE, *given.own("memory-budget")),
        max_crashes=first(
            ("an integer, 0 or more", integer(0)),
            given.flag("--max-worker-restart", "maxworkerrestart"),
        ),
        max_failures=max(0, options.maxfail or 0),
        disabled_plugins=disabled,
        needs=needs,
    )


def has_fast_path(given: Sources) -> bool:
    return first(one_of("on", "off"), *given.own("fast-path")) != "off"


def _gather_needs(given: Sources) -> Needs:
    """For each need, the first value that any feature has set."""
    answers = [Needs(), *given.config.hook.pytest_warden_needs(given=given)]
    return Needs(*(next(filter(None, values), values[0]) for values in zip(*answers, strict=True)))


def read_deadlines(given: Sources) -> Deadlines:
    """Reads the time limits. Called again once pytest is configured, as a conftest may set them."""
    timeouts = given.flag("--timeout"), env("PYTEST_TIMEOUT"), given.ini("timeout")
    timeout = first(SECONDS, *timeouts) or None
    session = first(SECONDS, given.flag("--session-timeout"), given.ini("session_timeout"))
    collect = first(SECONDS, *given.own("collect-timeout"))
    if collect is None and timeout:
        collect = max(timeout, DEFAULT_COLLECT_TIMEOUT)
    func_only = bool(first(SWITCH, given.ini("timeout_func_only")))
    return Deadlines(timeout, func_only, session or None, collect or None)


def _refuse(options: argparse.Namespace) -> None:
    flags = [flag for dest, flag in _REFUSED.items() if getattr(options, dest, None)]
    if options.dist == "each":
        flags.append("--dist=each")
    if flags:
        raise pytest.UsageError(
            f"{flags[0]} has no meaning under --warden, which runs each test once, by itself"
        )


def _worker_sources(given: Sources) -> list[Source]:
    return [given.flag("--numprocesses"), given.ini("warden_numprocesses")]


def _wanted_workers(given: Sources) -> str:
    return next((str(v).strip().lower() for _, v in _worker_sources(given) if v is not None), "")


def count_automatically(config: pytest.Config, options: argparse.Namespace) -> int:
    """The number of workers for ``-n auto`` and ``-n logical``."""
    cpus = "-X cpu_count", sys._xoptions.get("cpu_count") or env("PYTHON_CPU_COUNT")[1]
    overrides = [env("PYTEST_XDIST_AUTO_NUM_WORKERS")]
    if str(cpus[1]).isdigit():
        overrides.append(cpus)
    return first(_WORKERS, *overrides, *_worker_sources(Sources(config, options))) or 0


def _worker_count(config: pytest.Config, options: argparse.Namespace, is_automatic: bool) -> int:
    if not is_automatic:
        count = first(_WORKERS, *_worker_sources(Sources(config, options)))
        return 1 if count is None else count
    # The hook's implementations read options that are not parsed before the conftests load.
    if options is not config.option:
        return count_automatically(config, options)
    hook = "pytest_xdist_auto_num_workers"
    return first(_WORKERS, (hook, getattr(config.hook, hook)(config=config))) or 0


def _most_workers(given: Sources) -> int:
    most = first(POSITIVE, given.flag("--maxprocesses")) or MAX_WORKERS
    # The next stepwise run skips every test before the failure, so all of those must have run.
    stepwise = ("--stepwise", "--stepwise-skip", "--stepwise-reset")
    return 1 if any(given.flag(flag)[1] for flag in stepwise) else most


def _start(given: Sources) -> str:
    start = first(one_of("auto", "fork", "spawn"), *given.own("start")) or "auto"
    if sys.platform == "linux":
        return start
    if start == "fork":
        raise pytest.UsageError("--warden-start=fork works on Linux only; use auto or spawn")
    return "spawn"
