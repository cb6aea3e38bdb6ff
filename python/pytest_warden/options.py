"""The flags, ini keys and markers. Every pytest run imports this, so it stays light."""

from __future__ import annotations

import argparse
import os
from collections.abc import Callable
from typing import Any

import pytest

from pytest_warden.private import parser as private

# Each is the flag --warden-NAME and the ini key warden_NAME. A switch has no metavar.
OWN: dict[str, tuple[str | None, str]] = {
    "start": ("auto|fork|spawn", "How workers start. Default: auto, which forks where that pays."),
    "dist": ("test|loadfile|loadscope|loadgroup", "What stays on one worker. Default: test."),
    "work-stealing": (None, "Hand out chunks from one shared queue, not longest first."),
    "output": ("lines|dots", "A line for each start and result, or pytest's dots. Default: lines."),
    "chunk-size": ("N", "Tests in each such chunk. Default: about four chunks a worker."),
    "history-db": ("PATH", "The history file. Default: .pytest_warden/history.sqlite3."),
    "quarantine-flaky": (None, "Report a failure as xfail if history shows the test to be flaky."),
    "grace": ("SECONDS", "Time for teardown after a timeout or an interrupt. Default: 5."),
    "collect-timeout": ("SECONDS", "Deadline for collection. Default: 600 once a timeout is set."),
    "leaks": ("kill|fail|keep", "What becomes of processes that tests leave. Default: kill."),
    "max-memory": ("SIZE", "Kill a worker whose processes use more than this, such as 2G."),
    "trace": ("FILE", "Write the run in Chrome's trace format, for Perfetto."),
    "debug": (None, "Hold a worker at each failure, for an editor to attach to."),
    "debug-from-start": (None, "Wait for the editor first, so that breakpoints and stepping work."),
    "debug-port": ("PORT", "The loopback port for the editor. Default: 5678."),
    "debug-hold": ("SECONDS", "How long a hold waits for a debugger. Default: 300."),
    "snapshots": ("DIR", "Write a JSON file for each failure, with frames and locals."),
    "ui": (None, "Serve a live dashboard on loopback."),
    "ui-port": ("PORT", "The dashboard's port. Default: any free one."),
    "watch": (None, "Run again whenever a file is saved."),
    "shard": ("K/N", "Run the Kth of N parts of the suite."),
    "timings": ("FILE", "Seconds for each test, by which the parts are balanced."),
    "shard-results": ("FILE", "For pytest-warden merge. Default: warden-shard-K-of-N.jsonl."),
    "cluster": ("ADDRESS", "Run on the workers of this Dask scheduler, such as tls://host:8786."),
    "cluster-allow-tcp": (None, "Allow plain TCP to a scheduler that is not on loopback."),
    "cluster-timeout": ("SECONDS", "How long to wait for a silent node, or for any. Default: 30."),
}
# Each of these flags is --warden too.
IMPLYING = [
    *("warden_debug", "warden_debug_from_start", "warden_snapshots"),
    *("warden_ui", "warden_watch", "warden_shard", "warden_cluster"),
]

# Each is the flag --NAME and the ini key NAME, added unless pytest-poolwatch has them.
POOLWATCH: dict[str, tuple[str | None, str]] = {
    "poolwatch": (None, "Report how busy the workers were, and why not more."),
    "poolwatch-target": ("N", "How many tests could run at once. Default: detected."),
    "poolwatch-json": ("PATH", "Write that report as JSON."),
    "poolwatch-html": ("PATH", "Write that report as a page."),
    "poolwatch-underfill-threshold": ("SECONDS", "The shortest underfill to report. Default: 0.1."),
}
REPORT_KEYS = [name.replace("-", "_") for name in (*POOLWATCH, "warden-trace")]

# The flags of pytest-xdist and pytest-timeout, added only where nobody else has them.
SHARED: dict[tuple[str, ...], dict[str, Any]] = {
    ("-n", "--numprocesses"): {
        "metavar": "N",
        "help": "Workers: a number, a share of the CPUs such as 50%%, auto or logical. Default: 1.",
    },
    ("--maxprocesses",): {"metavar": "N", "help": "The most workers to start."},
    ("--max-worker-restart",): {
        "dest": "maxworkerrestart",
        "metavar": "N",
        "help": "Stop the run after more than this many crashes.",
    },
    ("--dist",): {"default": "no", "metavar": "MODE", "help": "xdist's name for --warden-dist."},
    ("--tx",): {"action": "append", "default": [], "help": "Refused: workers are local."},
    ("--timeout",): {"metavar": "SECONDS", "help": "The deadline of each test. 0 means none."},
    ("--session-timeout",): {"metavar": "SECONDS", "help": "The deadline of the whole run."},
    ("--timeout-method", "--timeout_method"): {"help": "Accepted, and without effect."},
    ("--timeout-disable-debugger-detection",): {
        "action": "store_true",
        "help": "Keep deadlines under a debugger.",
    },
}
# More of xdist's, added only under --warden. Most have no effect there, or are refused by name.
RARE: dict[tuple[str, ...], dict[str, Any]] = {
    ("-d",): {"dest": "distload", "action": "store_true"},
    **{(flag,): {} for flag in ("--testrunuid", "--maxschedchunk", "--ramp")},
    **{(flag,): {"action": "append"} for flag in ("--px", "--rsyncdir", "--rsyncignore")},
    **{
        (flag,): {"action": "store_true"}
        for flag in ("--loadscope-reorder", "--no-loadscope-reorder", "--looponfail")
    },
}
SHARED_INI = {
    "timeout": "The deadline of each test, in seconds.",
    "session_timeout": "The deadline of the whole run, in seconds.",
    "timeout_func_only": "Leave set-up and teardown out of a test's deadline.",
    "timeout_method": "Accepted, and without effect.",
    "timeout_disable_debugger_detection": "Keep deadlines under a debugger.",
}
MARKERS = {
    "poolwatch_ignore": ": leave this test out of the concurrency report.",
    "poolwatch_blocking": ": this test is known to block. It has no effect.",
    "timeout": "(seconds, func_only=False): this test's deadline under --warden; 0 means none.",
    "warden_group": "(name): with --warden-dist=loadgroup, tests of one name share a worker.",
    "warden_lock": "(name): under --warden, tests that share a name never overlap.",
    "warden_serial": ": under --warden, this test runs alone.",
    "xdist_group": "(name): the same as warden_group.",
}


def _add_setting(parser: pytest.Parser, name: str, metavar: str | None, text: str) -> None:
    kind: dict[str, Any] = {"metavar": metavar} if metavar else {"action": "store_true"}
    parser.getgroup("warden").addoption(f"--{name}", default=None, help=text, **kind)
    parser.addini(name.replace("-", "_"), text)


def add_poolwatch(parser: pytest.Parser) -> None:
    if not private.find_option(parser, "--poolwatch"):
        for name, (metavar, text) in POOLWATCH.items():
            _add_setting(parser, name, metavar, text)


def add_own(parser: pytest.Parser) -> None:
    group = parser.getgroup("warden", "supervised parallel runs")
    group.addoption("--warden", action="store_true", help="Run in supervised worker processes.")
    text = "Run without warden, whatever other flags and settings say."
    group.addoption("--no-warden", action="store_true", help=text)
    for name, (metavar, text) in OWN.items():
        _add_setting(parser, f"warden-{name}", metavar, text)
    text = "Turn this plugin off in the workers alone."
    group.addoption("--warden-disable-worker-plugin", action="append", metavar="NAME", help=text)
    parser.addini("warden_disable_worker_plugin", text)
    parser.addini("warden_numprocesses", "The default for --numprocesses under --warden.")


def _add_missing(parser: pytest.Parser, table: dict[tuple[str, ...], dict[str, Any]]) -> list[str]:
    added: list[str] = []
    for flags, attributes in table.items():
        if not any(private.find_option(parser, flag) for flag in flags):
            private.add_option(parser.getgroup("warden"), *flags, **attributes)
            added.extend(flags)
    return added


def add_rare(parser: pytest.Parser, args: list[str]) -> None:
    """Only those that are given, so that a conftest is free to define the others."""
    given, hidden = {arg.partition("=")[0] for arg in args}, {"help": argparse.SUPPRESS}
    _add_missing(parser, {flags: RARE[flags] | hidden for flags in RARE if flags[0] in given})


def allow_numbers_in_ini(config: pytest.Config) -> None:
    """pytest-timeout reads these as strings, and would refuse a TOML number."""
    for name in ("timeout", "session_timeout"):
        if (value := private.ini_text(config, name)) is not None:
            private.set_ini(config, name, value)


def accept_without_warden(config: pytest.Config, parser: pytest.Parser, args: list[str]) -> None:
    """Settings that were written for warden must not stop a run under ``--no-warden``."""
    add_rare(parser, args)
    allow_numbers_in_ini(config)


def add_shared(parser: pytest.Parser) -> list[str]:
    """Returns the flags that were missing."""
    added = _add_missing(parser, SHARED)
    for name, text in SHARED_INI.items():
        if not private.has_ini(parser, name):
            parser.addini(name, text)
    return added


def add_markers(config: pytest.Config) -> None:
    known = {line.partition(":")[0].partition("(")[0] for line in config.getini("markers")}
    for name, text in MARKERS.items():
        if name not in known:
            config.addinivalue_line("markers", name + text)


class Numprocesses:
    """xdist's ``-n`` refuses ``50%`` before anyone has seen whether ``--warden`` is given."""

    def __init__(self, parser: pytest.Parser) -> None:
        self._parser = parser
        self._strict: Callable[[str], object] | None = None

    def pytest_plugin_registered(self, plugin: object) -> None:
        if getattr(plugin, "__name__", None) == "xdist.plugin":
            self._strict = self._swap(str)

    def give_back(self, config: pytest.Config, args: list[str], takes_share: bool) -> None:
        if strict := self._strict:

            def lenient(text: str) -> object:
                if text.endswith("%"):
                    return max(1, int((os.cpu_count() or 1) * float(text[:-1]) / 100))
                return strict(text)

            self._swap(lenient if takes_share else strict)
            if config.known_args_namespace.numprocesses is not None:
                private.parse_again(config, args)

    def _swap(self, convert: Callable[[str], object]) -> Callable[[str], object]:
        return private.swap_type(private.find_option(self._parser, "-n"), convert)
