"""Parsing the command line."""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Callable
from pathlib import Path

import pytest

from pytest_warden.config.values import seconds
from pytest_warden.features.check import command as check
from pytest_warden.features.debug import commands as debug
from pytest_warden.features.event_log import replay as report
from pytest_warden.features.replay import command as replay
from pytest_warden.features.replay.explain import command as explain
from pytest_warden.features.shards import merge

_REPORTS = {
    "--junitxml": "a JUnit file",
    "--poolwatch-json": "the concurrency report as JSON",
    "--poolwatch-html": "the concurrency report as a page",
}


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("pytest-warden", description="Tools beside `pytest --warden`.")
    commands = parser.add_subparsers(dest="command", required=True)
    text = "Run the suite plainly and under warden, and list the tests whose outcomes differ."
    usage = "%(prog)s [--hang-limit SECONDS] [-- pytest args]"
    both = commands.add_parser("check", help=text, description=text, usage=usage)
    text = "Kill a run that reports nothing for this long. 0 means never."
    both.add_argument("--hang-limit", type=seconds, metavar="SECONDS", help=text)
    text = "Run until the first failure, and print its snapshot as JSON."
    usage = "%(prog)s [--dry-run] FILE[::TEST] [-- pytest args]"
    one = commands.add_parser("debug", help=text, description=text, usage=usage)
    one.add_argument("test", metavar="FILE[::TEST]")
    one.add_argument("--dry-run", action="store_true", help="Print the command, and run nothing.")
    text = "Serve a debugger for coding agents, over MCP on standard input and output."
    commands.add_parser("mcp", help=text, description=text)
    text = "Join the result files of shards into one summary and exit code."
    usage = "%(prog)s FILE_OR_FOLDER... [options] [-- pytest's options for its summary]"
    join = commands.add_parser("merge", help=text, description=text, usage=usage)
    join.add_argument("results", nargs="+", type=Path, metavar="FILE_OR_FOLDER")
    join.add_argument("--run", metavar="ID", help="The run to merge. Default: CI's id.")
    join.add_argument("--timings", type=Path, metavar="FILE", help="Write new timings.")
    for flag, form in _REPORTS.items():
        join.add_argument(flag, metavar="FILE", help=f"Write {form}.")
    text = "Show a run again from the file that --warden-events has written."
    usage = "%(prog)s FILE [-- pytest's options for its output]"
    show = commands.add_parser("report", help=text, description=text, usage=usage)
    show.add_argument("events", type=Path, metavar="FILE")
    _add_replay_and_explain(commands.add_parser)
    return parser


def _add_replay_and_explain(add: Callable[..., argparse.ArgumentParser]) -> None:
    text = "Run a recorded run again, with the same tests on the same workers in the same order."
    usage = "%(prog)s [RECORD] [options] [-- more pytest args]"
    again = add("replay", help=text, description=text, usage=usage)
    text = "A record, or a folder of them. Default: the last run's."
    again.add_argument("record", nargs="?", type=Path, metavar="RECORD", help=text)
    again.add_argument("--worker", metavar="NAME", help="Only this worker, such as gw1.")
    again.add_argument("--until", metavar="NODEID", help="Stop after this test.")
    text = "Only this test, on one worker. Repeat it for several, in their order."
    again.add_argument("--only", action="append", default=[], metavar="NODEID", help=text)
    text = "Open pdb on a failure."
    again.add_argument("--pdb", action="store_const", const=["--pdb"], default=[], help=text)
    text = "Find out why a test fails: by itself, because of other tests, or at random."
    usage = "%(prog)s NODEID [options] [-- more pytest args]"
    why = add("explain", help=text, description=text, usage=usage)
    why.add_argument("test", metavar="NODEID")
    text = "A record, or a folder of them. Default: the last run in which the test failed."
    why.add_argument("--record", type=Path, metavar="RECORD", help=text)
    text = "Default: 600. 0 means none."
    why.add_argument("--time-limit", type=seconds, default=600, metavar="SECONDS", help=text)
    why.add_argument("--json", action="store_true", help="Print the answer as JSON.")
    for command in (again, why):
        text = "Leave out the recorded arguments, and use only those after --."
        command.add_argument("--new-args", action="store_true", help=text)


def main() -> int:
    args = sys.argv[1:]
    split = args.index("--") if "--" in args else len(args)
    parser, for_pytest = _parser(), args[split + 1 :]
    options, unknown = parser.parse_known_args(args[:split])
    if unknown:
        parser.error(f"unrecognized arguments: {' '.join(unknown)}; pytest's go after --")
    try:
        if options.command == "check":
            return check.run(for_pytest, options.hang_limit)
        if options.command == "debug":
            return debug.run(options.test, for_pytest, options.dry_run)
        if options.command == "merge":
            files = {flag: getattr(options, flag[2:].replace("-", "_")) for flag in _REPORTS}
            reports = {flag: file for flag, file in files.items() if file}
            return merge.run(options.results, options.run, options.timings, reports, for_pytest)
        if options.command == "report":
            return report.run(options.events, for_pytest)
        if options.command == "replay":
            chosen = options.worker, options.until, options.only
            return replay.run(options.record, *chosen, for_pytest + options.pdb, options.new_args)
        if options.command == "explain":
            given = options.test, options.record, for_pytest, options.new_args
            return explain.run(*given, options.time_limit, options.json)
        return debug.serve_mcp()
    except pytest.UsageError as error:
        print(f"pytest-warden: error: {error}", file=sys.stderr)
        return pytest.ExitCode.USAGE_ERROR
    except BrokenPipeError:
        # The reader, such as head, has gone. Python would fail again as it flushes at the exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return pytest.ExitCode.TESTS_FAILED
    except KeyboardInterrupt:
        return pytest.ExitCode.INTERRUPTED
