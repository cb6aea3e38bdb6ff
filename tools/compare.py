#!/usr/bin/env python3
"""Checks that each test of the corpus's real suites gets plain pytest's outcome under --warden."""

from __future__ import annotations

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

from corpus import catalog, environments, modes, network
from corpus.catalog import Suite

NOT_RUN = "**not run**"


def run_suite(suite: Suite, wheel: Path, chosen: list[str], reuse_plain: bool) -> dict[str, str]:
    """The number of tests and each mode's verdict. What is missing could not be run."""
    skipped = [mode for mode in chosen if suite.serial and mode not in ("one", "xdist")]
    environment = environments.Environment(suite)
    try:
        environment.install(wheel)
        if "xdist" in chosen:
            environment.install_tools("xdist")
    except subprocess.CalledProcessError as error:
        print(f"{suite.name} could not be installed: {error}", file=sys.stderr)
        return {}
    with tempfile.TemporaryDirectory() as temporary:
        verdicts = Path(temporary) / "verdicts.json"
        command = [
            *network.UNSHARE,
            *(environment.python, environments.ROOT / "tools" / "corpus_suite.py"),
            *(["--reuse-plain"] if reuse_plain else []),
            *(suite.name, verdicts, *(mode for mode in chosen if mode not in skipped)),
        ]
        env = environment.variables() | {"TMPDIR": temporary}
        if subprocess.run(command, cwd=environment.project, env=env, check=False).returncode:
            return {}
        return json.loads(verdicts.read_bytes()) | dict.fromkeys(skipped, modes.NOT_COMPARED)


def table(suites: list[Suite], results: dict[str, dict[str, str]], chosen: list[str]) -> str:
    head = ["Suite", "Version", "Covers", "Tests", *(modes.TITLES[mode] for mode in chosen)]
    rows = [head, ["---"] * len(head)]
    for suite in suites:
        cells = [results[suite.name].get(column, NOT_RUN) for column in ("tests", *chosen)]
        rows.append([suite.name, suite.version, suite.kind, *cells])
    lines = [f"| {' | '.join(row)} |" for row in rows]
    notes = [f"- {suite.name}: {suite.serial}" for suite in suites if suite.serial]
    return "\n".join(lines + (["", "Compared with one worker only:", "", *notes] if notes else []))


def parse_arguments(known: dict[str, Suite]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="SUITE", help="default: all")
    parser.add_argument("--ci", action="store_true", help="a few quick suites")
    parser.add_argument("--wheel", type=Path, help="use this wheel of warden, and build none")
    parser.add_argument("--reuse-plain", action="store_true", help="use stored plain results")
    text = f"may be repeated; default: {', '.join(modes.DEFAULT)}"
    parser.add_argument("--mode", action="append", choices=["plain", *modes.TITLES], help=text)
    parser.add_argument("--lock", action="store_true", help="pin the dependencies anew, and stop")
    options = parser.parse_args()
    if unknown := set(options.names) - set(known):
        parser.error(f"no such suite: {', '.join(sorted(unknown))}; there are {', '.join(known)}")
    if options.wheel and not options.wheel.is_file():
        parser.error(f"no such wheel: {options.wheel}")
    return options


def main() -> int:
    known = catalog.load()
    options = parse_arguments(known)
    names = [*options.names, *(name for name in known if options.ci and known[name].ci)]
    suites = [known[name] for name in dict.fromkeys(names or known)]
    if options.lock:
        for suite in suites:
            environments.write_lock(suite)
        return 0
    chosen = [mode for mode in modes.TITLES if mode in (options.mode or modes.DEFAULT)]
    wheel = options.wheel.resolve() if options.wheel else environments.build_wheel()
    results = {suite.name: run_suite(suite, wheel, chosen, options.reuse_plain) for suite in suites}
    print(table(suites, results, chosen))
    # What xdist makes of a suite is information, and no fault of warden's.
    verdicts = {result.get(m) for result in results.values() for m in chosen if m != "xdist"}
    return int(not all(results.values()) or not verdicts <= {modes.SAME, modes.NOT_COMPARED})


if __name__ == "__main__":
    sys.exit(main())
