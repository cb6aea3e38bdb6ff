"""Parsing the command line."""

from __future__ import annotations

import argparse
import sys

import pytest

from pytest_warden.cli import debug


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("pytest-warden", description="Tools beside `pytest --warden`.")
    commands = parser.add_subparsers(dest="command", required=True)
    text = "Run until the first failure, and print its snapshot as JSON."
    usage = "%(prog)s [--dry-run] FILE[::TEST] [-- pytest args]"
    one = commands.add_parser("debug", help=text, description=text, usage=usage)
    one.add_argument("test", metavar="FILE[::TEST]")
    one.add_argument("--dry-run", action="store_true", help="Print the command, and run nothing.")
    text = "Serve a debugger for coding agents, over MCP on standard input and output."
    commands.add_parser("mcp", help=text, description=text)
    return parser


def main() -> int:
    args = sys.argv[1:]
    split = args.index("--") if "--" in args else len(args)
    options, for_pytest = _parser().parse_args(args[:split]), args[split + 1 :]
    try:
        if options.command == "debug":
            return debug.run(options.test, for_pytest, options.dry_run)
        return debug.serve_mcp()
    except pytest.UsageError as error:
        print(f"pytest-warden: error: {error}", file=sys.stderr)
        return pytest.ExitCode.USAGE_ERROR
    except KeyboardInterrupt:
        return pytest.ExitCode.INTERRUPTED
