#!/usr/bin/env python3
"""Times pytest-warden and its peers side by side, and holds the ratios against the targets."""

import argparse
import contextlib
import dataclasses
import json
import shutil
import sqlite3
import statistics
import sys
from pathlib import Path

import suites
import timing
import workloads

# It keeps the latest figures of each suite, for chart.py.
RESULTS = suites.WORK / "benchmark.json"
LIMIT = 400
# For the suite on which some runners never end.
HANG_LIMIT = 40
STATE = ("__pycache__", ".pytest_cache", ".pytest_warden", ".rstest_cache", ".hypothesis")
# The most that warden's time may be of the bare forks' and of rstest's.
CPU_BOUND = {"tiny": (0.6, 0.35), "click": (0.9, 0.5), "networkx": (1.05, 1), "pandas": (0.75, 0.5)}
XDIST = ("xdist", "xdist worksteal", "xdist loadfile")
PEERS = (*XDIST, "rstest", "zygote")


@dataclasses.dataclass(frozen=True)
class Case:
    suite: suites.Suite
    workers: int
    runners: tuple[str, ...]
    counts: dict[str, int] | None = None
    timeout: float | None = None
    weighed: tuple[str, ...] = ()
    cold: bool = False


def command(runner: str, case: Case) -> list[str]:
    pytest, n = suites.pytest_command, str(case.workers)
    warden = [*pytest("warden"), "--warden", "-n", n]
    xdist = [*pytest("xdist", "timeout"), "-n", n]
    rstest = [str(suites.VENV / "bin/rstest"), "--python", str(suites.PYTHON), "-n", n]
    base = {
        "plain": pytest("timeout") if case.timeout else pytest(),
        "warden unused": pytest("warden"),
        "bare forks": [*pytest(), "-p", "bare_forks"],
        "warden": warden,
        "warden spawn": [*warden, "--warden-start=spawn"],
        "warden lines": [*warden, "-v"],
        "warden report": [*warden, "--poolwatch-json=.pytest_warden/run.json"],
        "xdist": xdist,
        "xdist worksteal": [*xdist, "--dist=worksteal"],
        "xdist loadfile": [*xdist, "--dist=loadfile"],
        "rstest": [*rstest, "-p", "no:warden", "-p", "no:zygote"],
        "zygote": [*pytest("zygote"), "--workers", n],
    }[runner]
    timeout = [f"--timeout={case.timeout}"] if case.timeout else []
    return [*base, "-q", *timeout, *case.suite.args]


def cases() -> dict[str, Case]:
    ours = ("warden", "warden spawn")
    extra = {
        "startup": ("plain", "warden unused", *ours, "xdist", "rstest", "zygote"),
        "tiny": (
            *("plain", "bare forks", *ours, "warden lines", "warden report"),
            *(*XDIST[:2], "rstest", "zygote"),
        ),
        "tiny10x": ("warden",),
        "skew": (*ours, *XDIST[:2], "rstest", "zygote"),
        "fixtures": (*ours, "xdist loadfile", "rstest", "zygote"),
        "imports": (*ours, "xdist", "rstest", "zygote"),
        "hangs": (*ours, "xdist", "rstest"),
    }
    weighed = {"tiny": ours[:1], "tiny10x": ours[:1], "imports": ("warden", "xdist")}
    found = {}
    for name, runners in extra.items():
        folder = suites.WORK / "workloads" / name
        load = workloads.WORKLOADS[name] if folder.exists() else workloads.write(name, folder)
        counts = {"passed": load.tests - load.failures, "failed": load.failures}
        counts = {outcome: count for outcome, count in counts.items() if count}
        found[name] = Case(
            suites.Suite(folder), load.workers, runners, counts, load.timeout, weighed.get(name, ())
        )
    real = ("plain", "bare forks", *ours, "xdist worksteal", "rstest", "zygote")
    for name, suite in suites.real().items():
        found[name] = Case(suite, 2, real)
        found[f"{name} cold"] = Case(suite, 2, ("warden", *real[-3:]), cold=True)
    return found


def run(runner: str, case: Case, memory: bool = False) -> timing.Measured:
    for name in STATE if case.cold else ():
        for folder in list(case.suite.folder.rglob(name)):
            shutil.rmtree(folder)
    env = suites.environment()
    if runner == "bare forks":
        env["PYTHONPATH"] = str(Path(__file__).parent)
    limit = HANG_LIMIT if case.timeout else LIMIT
    return timing.measure(command(runner, case), case.suite.folder, env, limit, memory)


def fill_history(case: Case) -> None:
    """As after twenty runs, which is all that the history keeps."""
    twenty = "substr(CAST({} AS BLOB), 1, 100)".format(" || ".join(["samples"] * 20))
    path = next(case.suite.folder.rglob(".pytest_warden/history.sqlite3"))
    with contextlib.closing(sqlite3.connect(path)) as history, history:
        history.execute(f"UPDATE tests SET samples = {twenty}")


def time_case(case: Case, rounds: int, expected: dict[str, int]) -> dict[str, dict]:
    """The runners take turns, so that a slow spell of the machine hits them all."""
    if not case.cold:
        run("warden", case)  # For bytecode and history.
        fill_history(case)
        if "rstest" in case.runners and not case.timeout:
            run("rstest", case)
    results = {runner: {"runs": [], "verdict": "right"} for runner in case.runners}
    for _ in range(rounds):
        for runner, result in results.items():
            if result["verdict"] != "never ends":
                measured = run(runner, case)
                result["runs"].append(measured.seconds)
                if measured.seconds is None:
                    result["verdict"] = "never ends"
                elif measured.counts != expected or (measured.survivors and "warden" in runner):
                    result["verdict"] = "wrong"
    for runner, result in results.items():
        ended = result["verdict"] != "never ends"
        result["seconds"] = statistics.median(result["runs"]) if ended else None
        if runner in case.weighed:
            result["bytes"] = run(runner, case, memory=True).peak_bytes
    return results


def targets(results: dict[str, dict[str, dict]]) -> list[tuple[str, float, float]]:
    """Each target that was measured: its name, the figure, and the most that it may be."""
    found = []

    def value(name: str, runner: str, key: str = "seconds") -> float | None:
        return results.get(name, {}).get(runner, {}).get(key)

    def best(name: str, runners: tuple[str, ...]) -> float | None:
        return min(filter(None, (value(name, runner) for runner in runners)), default=None)

    def hold(text: str, ours: float | None, theirs: float | None, most: float) -> None:
        if ours and theirs:
            found.append((text, ours / theirs, most))

    def ours(name: str, key: str = "seconds") -> float | None:
        right = value(name, "warden", "verdict") == "right"
        return value(name, "warden", key) if right else None

    for name, (to_forks, to_rstest) in CPU_BOUND.items():
        hold(f"{name}: to bare forks", ours(name), value(name, "bare forks"), to_forks)
        hold(f"{name}: to rstest", ours(name), value(name, "rstest"), to_rstest)
        cold = f"{name} cold"
        hold(f"{cold}: to the best peer", ours(cold), best(cold, PEERS), 0.7)
    hold("startup: to plain", ours("startup"), value("startup", "plain"), 1.5)
    for name, most in (("skew", 1.2), ("hangs", 1.5)):
        hold(f"{name}: to its floor", ours(name), workloads.WORKLOADS[name].floor_seconds, most)
    hold("fixtures: to xdist loadfile", ours("fixtures"), best("fixtures", XDIST), 0.6)
    for key, word, most in (("seconds", "time", 0.22), ("bytes", "memory", 0.3)):
        hold(
            f"imports: {word} to xdist", ours("imports", key), value("imports", "xdist", key), most
        )
        hold(f"tiny10x: {word} to tiny", ours("tiny10x", key), ours("tiny", key), 11)
    hold("tiny: default output to -q", value("tiny", "warden lines"), ours("tiny"), 1.1)
    hold("tiny: with the report to without", value("tiny", "warden report"), ours("tiny"), 1.03)
    for name in results:
        hold(f"{name}: spawn to xdist", value(name, "warden spawn"), best(name, XDIST), 1)
    return found


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="SUITE", help="default: all")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--runner", action="append", help="time only these")
    parser.add_argument("--no-install", action="store_true", help="use what is installed")
    options = parser.parse_args()
    if not options.no_install:
        suites.install()
    timing.adopt_orphans()
    known = cases()
    if unknown := set(options.names) - set(known):
        parser.error(f"no such suite: {', '.join(unknown)}; there are {', '.join(known)}")
    results, plain_counts = {}, {}
    for name in options.names or known:
        case = known[name]
        runners = tuple(r for r in case.runners if r in (options.runner or case.runners))
        case = dataclasses.replace(case, runners=runners)
        if not case.counts and case.suite not in plain_counts:
            plain_counts[case.suite] = run("plain", case).counts
        rounds = options.rounds * (5 if name == "startup" else 1)
        results[name] = time_case(case, rounds, case.counts or plain_counts[case.suite])
        for runner, result in results[name].items():
            seconds = f"{result['seconds']:7.3f} s" if result["seconds"] else ""
            memory = f"{result['bytes'] / 1e6:.0f} MB" if "bytes" in result else ""
            print(f"{name:14} {runner:16} {seconds:10} {result['verdict']:10} {memory}", flush=True)
    earlier = json.loads(RESULTS.read_bytes()) if RESULTS.exists() else {}
    RESULTS.write_text(json.dumps(earlier | results, indent=2))
    for text, figure, most in targets(results):
        print(f"{text:36} {figure:6.2f}  at most {most:<5} {'met' if figure <= most else 'MISSED'}")
    wrong = [
        r
        for runs in results.values()
        for n, r in runs.items()
        if "warden" in n and r["verdict"] != "right"
    ]
    return int(bool(wrong))


if __name__ == "__main__":
    sys.exit(main())
