#!/usr/bin/env python3
"""Times warden beside its peers on the corpus, and prints each ratio and their geometric means."""

from __future__ import annotations

import argparse
import collections
import dataclasses
import json
import os
import shutil
import signal
import statistics
import subprocess
import sys
import xml.etree.ElementTree as ET
from pathlib import Path

import timing
from benchmark import STATE
from corpus import catalog, environments, network
from corpus.environments import Environment

RESULTS = environments.WORK / "benchmark.json"
LIMIT = 60
TWO = ("warden", "xdist", "rstest")


@dataclasses.dataclass(frozen=True)
class Scenario:
    """The first runner is warden, and the others are what it is compared with."""

    runners: tuple[str, ...]
    is_cold: bool = False
    has_coverage: bool = False
    is_weighed: bool = False


SCENARIOS = {
    "warm": Scenario(TWO),
    "cold": Scenario(TWO, is_cold=True),
    "coverage": Scenario(TWO, has_coverage=True),
    "one": Scenario(("warden alone", "pytest-timeout")),
    "memory": Scenario(("warden", "rstest"), is_weighed=True),
    "fast-path": Scenario(("warden", "fast path off")),
}


def command(runner: str, environment: Environment) -> tuple[list[str], list[str]]:
    """The runner's command, and the tools that it needs besides the suite's own packages."""
    python = str(environment.python)
    pytest = [python, "-m", "pytest"]
    # A suite may ask for xdist's workers in its own configuration.
    serial = ["-n0"] if environment.has("pytest_xdist") else []
    rstest = [str(environment.tool("rstest") / "bin/rstest"), "--python", python]
    return {
        # Some suites use markers of xdist, which warden registers in its place.
        "plain": ([*pytest, *serial], []),
        "warden": ([*pytest, "--warden", "-n2"], []),
        "fast path off": ([*pytest, "--warden", "-n2", "--warden-fast-path=off"], []),
        "xdist": ([*pytest, "-pno:warden", "-n2", "--dist=worksteal"], ["xdist"]),
        "rstest": ([*rstest, "-n", "2", "-p", "no:warden"], ["rstest"]),
        "warden alone": ([*pytest, "--warden", "-n1", "--timeout=100"], []),
        "pytest-timeout": ([*pytest, *serial, "--timeout=100"], ["timeout"]),
    }[runner]


def run(
    runner: str, environment: Environment, scenario: Scenario
) -> tuple[float | None, collections.Counter[str]]:
    """The seconds or peak bytes, and how many tests have each outcome in the JUnit file."""
    project, junit = environment.project, environment.folder / "junit.xml"
    junit.unlink(missing_ok=True)
    for name in STATE if scenario.is_cold else ():
        for folder in list(project.rglob(name)):
            shutil.rmtree(folder, ignore_errors=True)
    words, tools = command(runner, environment)
    words += ["-q", f"--junitxml={junit}", *environment.suite.pytest_args]
    if scenario.has_coverage:
        words += ["--cov=.", "--cov-report=term", "--cov-fail-under=0"]
        tools = [*tools, "cov"]
    env = environment.variables()
    if tools:
        env["PYTHONPATH"] = os.pathsep.join(str(environment.tool(tool)) for tool in tools)
    measured = timing.measure(words, project, env, LIMIT, scenario.is_weighed)
    (environment.folder / f"{runner}.txt").write_text(measured.output)
    figure = measured.peak_bytes if scenario.is_weighed else measured.seconds
    return figure, outcomes(junit)


def outcomes(junit: Path) -> collections.Counter[str]:
    cases = ET.parse(junit).iter("testcase") if junit.exists() else ()
    kinds = ("failure", "error", "skipped")
    return collections.Counter(
        next((kind for kind in kinds if case.find(kind) is not None), "passed") for case in cases
    )


def plain_outcomes(environment: Environment, scenario: Scenario) -> collections.Counter[str]:
    """Kept between calls, until the suite is installed again."""
    kept = environment.folder / f"outcomes-{scenario.has_coverage}.json"
    if not kept.exists():
        plain = Scenario((), has_coverage=scenario.has_coverage)
        kept.write_text(json.dumps(run("plain", environment, plain)[1]))
    return collections.Counter(json.loads(kept.read_bytes()))


def measure(environment: Environment, scenario: Scenario, rounds: int) -> dict[str, float | None]:
    """Each runner's median, or `None` if its outcomes ever differ from plain pytest's."""
    expected = plain_outcomes(environment, scenario)
    figures: dict[str, list[float | None]] = {runner: [] for runner in scenario.runners}
    for runner in scenario.runners:
        warmed = environment.folder / f"warmed-{runner}"
        if not warmed.exists():
            run(runner, environment, Scenario((), has_coverage=scenario.has_coverage))
            warmed.touch()
    for _ in range(rounds):
        for runner, own in figures.items():
            figure, counts = run(runner, environment, scenario)
            own.append(figure if counts == expected else None)
    if scenario.is_cold:
        for warmed in environment.folder.glob("warmed-*"):
            warmed.unlink()
    return {r: statistics.median(own) if all(own) else None for r, own in figures.items()}


def ratios(figures: dict[str, float | None]) -> dict[str, float]:
    ours, *_ = figures.values()
    peers = {peer: figure for peer, figure in list(figures.items())[1:] if figure}
    if len(figures) > 2 and peers:
        peers["the best peer"] = min(peers.values())
    return {peer: ours / figure for peer, figure in peers.items()} if ours else {}


def summarise(scenario: str, results: dict[str, dict[str, float | None]]) -> None:
    known = catalog.load()
    for half, is_profiled in (("all", None), ("profiled", True), ("held out", False)):
        by_peer = collections.defaultdict(dict)
        for name, figures in results.items():
            if is_profiled in (None, known[name].profiled):
                for peer, ratio in ratios(figures).items():
                    by_peer[peer][name] = ratio
        for peer, each in by_peer.items():
            mean, worst = statistics.geometric_mean(each.values()), max(each, key=each.get)
            slower = sum(ratio > 1 for ratio in each.values())
            print(
                f"{scenario}, {half}: {mean:.2f} of {peer} on {len(each)} suites; "
                f"above 1 on {slower}; worst {each[worst]:.2f} ({worst})"
            )


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="SUITE", help="default: all")
    parser.add_argument("--scenario", action="append", choices=SCENARIOS, help="default: all")
    parser.add_argument("--half", choices=["profiled", "held-out"], help="only these suites")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--wheel", type=Path, help="use this wheel of warden, and build none")
    parser.add_argument("--installed", action="store_true", help=argparse.SUPPRESS)
    return parser.parse_args()


def main() -> int:
    options, known = parse_arguments(), catalog.load()
    chosen = [known[name] for name in options.names or known if not known[name].serial]
    if options.half:
        chosen = [suite for suite in chosen if suite.profiled == (options.half == "profiled")]
    if not options.installed:
        wheel = options.wheel.resolve() if options.wheel else environments.build_wheel()
        for environment in map(Environment, chosen):
            environment.install(wheel)
            environment.install_tools(*environments.TOOLS)
        again = [*network.UNSHARE, sys.executable, *sys.argv, "--installed"]
        return subprocess.run(again, check=False).returncode
    network.bring_up_loopback()
    timing.adopt_orphans()
    # A background job ignores Ctrl-C, and so would the processes to which suites send it.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    is_wrong = False
    for name in options.scenario or SCENARIOS:
        scenario, results = SCENARIOS[name], {}
        unit = 1e6 if scenario.is_weighed else 1
        for suite in chosen:
            figures = results[suite.name] = measure(Environment(suite), scenario, options.rounds)
            is_wrong |= figures[scenario.runners[0]] is None
            cells = [f"{r} {f / unit:.2f}" if f else f"{r} wrong" for r, f in figures.items()]
            cells += [f"{ratio:.2f}" for ratio in ratios(figures).values()]
            print(f"{name:10}{suite.name:22}", *(f"{cell:15}" for cell in cells), flush=True)
        summarise(name, results)
        earlier = json.loads(RESULTS.read_bytes()) if RESULTS.exists() else {}
        RESULTS.write_text(json.dumps(earlier | {name: earlier.get(name, {}) | results}, indent=2))
    return int(is_wrong)


if __name__ == "__main__":
    sys.exit(main())
