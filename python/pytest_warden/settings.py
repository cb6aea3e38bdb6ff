"""Flags, environment and ini keys, read and checked. A flag beats the rest."""

from __future__ import annotations

import argparse
import dataclasses
import re
import sys
from pathlib import Path
from typing import Any

import pytest

from pytest_warden import _native
from pytest_warden.cluster import wishes as cluster_wishes
from pytest_warden.debug import wishes as debug_wishes
from pytest_warden.poolwatch import wishes
from pytest_warden.shards import wishes as shard_wishes
from pytest_warden.ui import order
from pytest_warden.values import (
    PORT,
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
    record: bool
    debug: debug_wishes.Wishes
    shard: shard_wishes.Shard | None
    cluster: cluster_wishes.Cluster | None
    watch: bool
    page_port: int | None
    # What the host asks of this run, if one started it.
    order: dict[str, Any] | None
    slow_after: float = SLOW_AFTER

    @property
    def exit_limit(self) -> float | None:
        """The deadline of each phase after the tests. A very short timeout is no measure for it."""
        return self.timeout and max(self.timeout, self.grace)

    @property
    def needs_supervision(self) -> bool:
        limits = self.timeout or self.session_timeout or self.max_memory
        watched = self.debug.editor or self.takes_snapshots or self.order or self.shard
        return bool(limits or self.quarantine or watched or self.cluster)

    @property
    def takes_snapshots(self) -> bool:
        return self.debug.snapshots is not None or self.page_port is not None

    @property
    def needs_host(self) -> bool:
        return (self.watch or self.page_port is not None) and not self.order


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


def read(config: pytest.Config, options: argparse.Namespace) -> Settings:
    """``options`` is ``known_args_namespace`` until the conftests load, then ``config.option``."""
    given = Sources(config, options)
    if config.pluginmanager.has_plugin(debug_wishes.ONE_RUN):
        vars(options).update(warden_watch=False, warden_ui=False, warden_debug=False)
    _refuse(options)
    grace = first(SECONDS, *given.own("grace"))
    xdist = first(one_of(*_XDIST_DISTS), given.flag("--dist")) or "no"
    own_flag, own_ini = given.own("dist")
    dist = first(one_of(*_DISTS), own_flag, ("--dist", _XDIST_DISTS[xdist]), own_ini)
    disabled = str(given.ini("warden_disable_worker_plugin")[1] or "").replace(",", " ").split()
    disabled += options.warden_disable_worker_plugin or ()
    debug, start, cluster = debug_wishes.read(given), _start(given), cluster_wishes.read(given)
    # The editor has one worker at a time.
    most = 1 if debug.from_start else _most_workers(given)
    is_automatic = _wanted_workers(given) in ("auto", "logical")
    workers = min(_worker_count(config, options, is_automatic), most)
    watch, port = bool(first(SWITCH, *given.own("watch"))), first(PORT, *given.own("ui-port"))
    page_port = (port or 0) if first(SWITCH, *given.own("ui")) else None
    ordered = order.current() if watch or page_port is not None else None
    return Settings(
        workers=workers,
        # A plugin that is turned off in the workers must run in the controller, as under xdist.
        is_parallel=workers > 1 or (is_automatic and most > 1) or bool(cluster or disabled),
        is_automatic=is_automatic,
        output=first(one_of("lines", "dots"), *given.own("output")) or "lines",
        # debugpy's threads would not survive a fork.
        start="spawn" if debug.from_start else start,
        dist=dist or "test",
        work_stealing=first(SWITCH, *given.own("work-stealing")) or xdist == "worksteal",
        chunk_size=first(POSITIVE, *given.own("chunk-size")),
        history=given.own_path("history-db") or config.rootpath / ".pytest_warden/history.sqlite3",
        quarantine=bool(first(SWITCH, *given.own("quarantine-flaky"))),
        **read_deadlines(given),
        grace=DEFAULT_GRACE if grace is None else grace,
        leaks=first(one_of("kill", "fail", "keep"), *given.own("leaks")) or "kill",
        max_memory=first(_SIZE, *given.own("max-memory")),
        max_crashes=first(
            ("an integer, 0 or more", integer(0)),
            given.flag("--max-worker-restart", "maxworkerrestart"),
        ),
        max_failures=max(0, options.maxfail or 0),
        disabled_plugins=disabled,
        record=wishes.read(config, options).need_recording or bool(ordered),
        debug=debug,
        shard=shard_wishes.read(config, given),
        cluster=cluster,
        watch=watch,
        page_port=page_port,
        order=ordered,
    )


def read_deadlines(given: Sources) -> dict[str, Any]:
    """These are read once more when pytest is configured, because a conftest may set them."""
    timeouts = given.flag("--timeout"), env("PYTEST_TIMEOUT"), given.ini("timeout")
    timeout = first(SECONDS, *timeouts) or None
    session = first(SECONDS, given.flag("--session-timeout"), given.ini("session_timeout"))
    collect = first(SECONDS, *given.own("collect-timeout"))
    if collect is None and timeout:
        collect = max(timeout, DEFAULT_COLLECT_TIMEOUT)
    return {
        "timeout": timeout,
        "func_only": bool(first(SWITCH, given.ini("timeout_func_only"))),
        "session_timeout": session or None,
        "collect_timeout": collect or None,
    }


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
    """For ``auto`` and ``logical``."""
    cpus = "-X cpu_count", sys._xoptions.get("cpu_count") or env("PYTHON_CPU_COUNT")[1]
    told = [env("PYTEST_XDIST_AUTO_NUM_WORKERS"), *([cpus] if str(cpus[1]).isdigit() else [])]
    return first(_WORKERS, *told, *_worker_sources(Sources(config, options))) or 0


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
    # The next run skips all before the failure, so each of those tests must have run.
    stepwise = ("--stepwise", "--stepwise-skip", "--stepwise-reset")
    return 1 if any(given.flag(flag)[1] for flag in stepwise) else most


def _start(given: Sources) -> str:
    start = first(one_of("auto", "fork", "spawn"), *given.own("start")) or "auto"
    if sys.platform == "linux":
        return start
    if start == "fork":
        raise pytest.UsageError("--warden-start=fork works on Linux only; use auto or spawn")
    return "spawn"
