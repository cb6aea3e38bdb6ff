#!/usr/bin/env python3
"""Checks that each test of three real suites gets plain pytest's outcome under --warden."""

import argparse
import collections
import subprocess
import sys
import time
from xml.etree import ElementTree

import suites

Outcomes = collections.Counter[tuple[str, ...]]


def observe(suite: suites.Suite, command: list[str]) -> tuple[Outcomes, str]:
    junit = suites.WORK / "compare.xml"
    junit.unlink(missing_ok=True)
    command = [*command, f"--junitxml={junit}"]
    # Without it, a parametrize over a set has other ids in each run.
    env = suites.environment() | {"PYTHONHASHSEED": "1"}
    done = subprocess.run(command, cwd=suite.folder, env=env, capture_output=True, text=True)
    outcomes: Outcomes = collections.Counter([("exit code", str(done.returncode))])
    for case in ElementTree.parse(junit).iter("testcase"):
        marks = [f"{c.tag} {c.get('type', '')}" for c in case if c.tag != "properties"]
        outcomes.update([(case.get("classname", ""), case.get("name", ""), *marks)])
    lines = done.stdout.splitlines()
    hazards = [line for line in lines if "not forking" in line]
    return outcomes, " ".join([lines[-1].strip("= "), *hazards])


def run(suite: suites.Suite, *args: str) -> tuple[Outcomes, str]:
    return observe(suite, [*suites.pytest_command("warden"), *args, *suite.args])


def run_shards(suite: suites.Suite) -> tuple[Outcomes, str]:
    """Three shards, twice: the second time by the timings of the first."""
    folder, timings = suites.WORK / "shards", suites.WORK / "timings.json"
    timings.write_text("{}")
    for _ in range(2):
        seconds = []
        for number in (1, 2, 3):
            results = f"--warden-shard-results={folder}/warden-shard-{number}.jsonl"
            began = time.perf_counter()
            run(suite, f"--warden-shard={number}/3", f"--warden-timings={timings}", results)
            seconds.append(time.perf_counter() - began)
        merge = [str(suites.PYTHON), "-m", "pytest_warden", "merge", str(folder)]
        outcomes, summary = observe(suite, [*merge, f"--timings={timings}"])
    return outcomes, f"{summary}; slowest shard {max(seconds) * 3 / sum(seconds):.2f} of the mean"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="SUITE", help="click, networkx or pandas")
    parser.add_argument("--no-install", action="store_true", help="use what is installed")
    options = parser.parse_args()
    if not options.no_install:
        suites.install()
    different = False
    for name, suite in suites.real().items():
        if options.names and name not in options.names:
            continue
        expected, summary = run(suite)
        print(f"{name}, plain: {summary}", flush=True)
        for start in ("auto", "fork", "spawn", "shards"):
            args = ("--warden", "-n2", f"--warden-start={start}")
            outcomes, summary = run_shards(suite) if start == "shards" else run(suite, *args)
            print(f"{name}, {start}: {'same' if outcomes == expected else 'DIFFERENT'}: {summary}")
            for sign, only in (("-", expected - outcomes), ("+", outcomes - expected)):
                for outcome in list(only)[:10]:
                    print(f"  {sign} {' '.join(outcome)}")
            different |= outcomes != expected
    return int(different)


if __name__ == "__main__":
    sys.exit(main())
