"""The flags, ini keys and markers. Every pytest run imports this module, so keep it light."""

from __future__ import annotations

import argparse
import os
from collections.abc import Callable, Iterable

import pytest

from pytest_warden.config.feature import Option
from pytest_warden.pytest_api import parser as parser_api

OWN = (
    Option(
        "warden-start",
        "auto|fork|spawn",
        "How workers start. Default: auto, which forks where that pays.",
    ),
    Option(
        "warden-dist",
        "test|loadfile|loadscope|loadgroup",
        "What stays on one worker. Default: test.",
    ),
    Option("warden-fast-path", "on|off", "Whether pytest's own work is sped up. Default: on."),
    Option("warden-work-stealing", None, "Hand out chunks from one shared queue, with no plan."),
    Option(
        "warden-output",
        "lines|dots",
        "A line for each start and result, or pytest's dots. Default: lines.",
    ),
    Option(
        "warden-chunk-size", "N", "Tests in each such chunk. Default: about four chunks a worker."
    ),
    Option(
        "warden-history-db", "PATH", "The history file. Default: .pytest_warden/history.sqlite3."
    ),
    Option(
        "warden-grace", "SECONDS", "Time for teardown after a timeout or an interrupt. Default: 5."
    ),
    Option(
        "warden-collect-timeout",
        "SECONDS",
        "Deadline for collection. Default: 600 once a timeout is set.",
    ),
    Option(
        "warden-leaks",
        "kill|fail|keep",
        "What becomes of processes that tests leave. Default: kill.",
    ),
    Option(
        "warden-max-memory", "SIZE", "Kill a worker whose processes use more than this, such as 2G."
    ),
    Option(
        "warden-memory-budget",
        "SIZE",
        "The memory that running tests may take together. Default: most of what is free.",
    ),
)

# The flags of pytest-xdist and pytest-timeout, added only where nobody else has them.
SHARED: dict[tuple[str, ...], dict[str, object]] = {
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
RARE: dict[tuple[str, ...], dict[str, object]] = {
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


def add(parser: pytest.Parser, options: Iterable[Option]) -> None:
    """Adds each option as a flag and as an ini key."""
    group = parser.getgroup("warden")
    for option in options:
        flag = f"--{option.name}"
        if option.is_shared and parser_api.find_option(parser, flag):
            continue
        if option.metavar:
            action = "append" if option.is_repeatable else "store"
            group.addoption(
                flag, default=None, help=option.help, metavar=option.metavar, action=action
            )
        else:
            group.addoption(flag, default=None, help=option.help, action="store_true")
        parser.addini(option.key, option.help)


def add_own(parser: pytest.Parser) -> None:
    group = parser.getgroup("warden", "supervised parallel runs")
    group.addoption("--warden", action="store_true", help="Run in supervised worker processes.")
    text = "Run without warden, whatever other flags and settings say."
    group.addoption("--no-warden", action="store_true", help=text)
    add(parser, OWN)
    # The features that a replay leaves out, whatever the recorded arguments say.
    group.addoption("--warden-without", help=argparse.SUPPRESS)
    text = "Turn this plugin off in the workers alone."
    group.addoption("--warden-disable-worker-plugin", action="append", metavar="NAME", help=text)
    parser.addini("warden_disable_worker_plugin", text)
    parser.addini("warden_numprocesses", "The default for --numprocesses under --warden.")


def _add_missing(
    parser: pytest.Parser, table: dict[tuple[str, ...], dict[str, object]]
) -> list[str]:
    added: list[str] = []
    for flags, attributes in table.items():
        if not any(parser_api.find_option(parser, flag) for flag in flags):
            parser_api.add_option(parser.getgroup("warden"), *flags, **attributes)
            added.extend(flags)
    return added


def add_rare(parser: pytest.Parser, args: list[str]) -> None:
    """Adds those ``RARE`` flags that are given, so that a conftest may define the others."""
    given = {arg.partition("=")[0] for arg in args}
    hidden: dict[str, object] = {"help": argparse.SUPPRESS}
    _add_missing(parser, {flags: RARE[flags] | hidden for flags in RARE if flags[0] in given})


def allow_numbers_in_ini(config: pytest.Config) -> None:
    """Turns the timeout keys into strings, because pytest-timeout would refuse a TOML number."""
    for name in ("timeout", "session_timeout"):
        if (value := parser_api.ini_text(config, name)) is not None:
            parser_api.set_ini(config, name, value)


def accept_without_warden(config: pytest.Config, parser: pytest.Parser, args: list[str]) -> None:
    """Keeps settings that were written for warden from stopping a run under ``--no-warden``."""
    add_rare(parser, args)
    allow_numbers_in_ini(config)


def add_shared(parser: pytest.Parser) -> list[str]:
    """Adds the shared flags and ini keys that no other plugin has. Returns the added flags."""
    added = _add_missing(parser, SHARED)
    for name, text in SHARED_INI.items():
        if not parser_api.has_ini(parser, name):
            parser.addini(name, text)
    return added


def add_markers(config: pytest.Config, of_features: list[str]) -> None:
    def name_of(line: str) -> str:
        return line.partition(":")[0].partition("(")[0]

    known = set(map(name_of, config.getini("markers")))
    for line in (*map("".join, MARKERS.items()), *of_features):
        if name_of(line) not in known:
            config.addinivalue_line("markers", line)


class Numprocesses:
    """Makes xdist's ``-n`` accept any text until it is known whether ``--warden`` is given.

    xdist would otherwise refuse ``50%`` in the first pass over the arguments.
    """

    def __init__(self, parser: pytest.Parser) -> None:
        self._parser = parser
        self._strict: Callable[[str], object] | None = None

    def pytest_plugin_registered(self, plugin: object) -> None:
        if getattr(plugin, "__name__", None) == "xdist.plugin":
            self._strict = self._swap(str)

    def give_back(self, config: pytest.Config, args: list[str], takes_share: bool) -> None:
        """Restores xdist's check of ``-n``. With ``takes_share``, a percentage stays valid."""
        if strict := self._strict:

            def lenient(text: str) -> object:
                if text.endswith("%"):
                    return max(1, int((os.cpu_count() or 1) * float(text[:-1]) / 100))
                return strict(text)

            self._swap(lenient if takes_share else strict)
            if config.known_args_namespace.numprocesses is not None:
                parser_api.parse_again(config, args)

    def _swap(self, convert: Callable[[str], object]) -> Callable[[str], object]:
        option = parser_api.find_option(self._parser, "-n")
        assert option
        return parser_api.swap_type(option, convert)
