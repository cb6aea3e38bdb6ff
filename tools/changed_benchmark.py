#!/usr/bin/env python3
"""Measures --warden-changed on real suites: the failures that it misses, and its speed."""

from __future__ import annotations

import argparse
import collections
import dataclasses
import re
import shutil
import statistics
import subprocess
import sys
import xml.etree.ElementTree as ET
from pathlib import Path

import timing
from corpus import catalog, environments, network
from corpus.environments import Environment
from mutations import Mutator

LIMIT = 120
# Two of marshmallow's tests have the time in their ids, which then differ between two runs.
_CLOCK = re.compile(r"\d\d:\d\d:\d\d")
_FUNCTION = re.compile(r"::(\w*)")
# Each suite's folders that are mutated. The arguments are the corpus's, unless they are given.
SUITES: dict[str, tuple[list[str], list[str] | None]] = {
    "toolz": (["toolz"], None),
    "marshmallow": (["src/marshmallow", "tests"], None),
    "flask": (["src/flask", "tests"], None),
    "structlog": (["src/structlog", "tests"], ["-p", "no:randomly"]),
    "blinker": (["src/blinker", "tests"], None),
    "click": (["src/click", "tests"], None),
    "networkx": (["networkx/algorithms"], ["networkx/algorithms/centrality", "networkx/classes"]),
    "pandas": (
        ["pandas/core/arrays", "pandas/tests/tslibs"],
        ["pandas/tests/scalar", "pandas/tests/tslibs", "pandas/tests/dtypes"],
    ),
}
FOR_MISSES = ("toolz", "marshmallow", "flask", "structlog", "blinker")
FOR_SPEED = ("marshmallow", "click", "networkx", "pandas")
# A mutation can make tests hang, or fill the memory.
BOUNDS = ["--timeout=3", "--session-timeout=20", "--warden-max-memory=2G"]


@dataclasses.dataclass
class Result:
    seconds: float
    ran: set[str]
    # Each with its message.
    failed: dict[str, str]
    code: int


class Suite:
    """Runs one installed suite with each tool."""

    def __init__(self, name: str) -> None:
        self.environment = Environment(catalog.load()[name])
        self.project = self.environment.project
        self.folders, args = SUITES[name]
        self._args = self.environment.suite.pytest_args if args is None else args
        self.rootdir = self.project / name if name == "pandas" else self.project
        self.record = self.rootdir / ".pytest_warden/dependencies.bin"

    def run(self, *args: str, tool: str = "", variables: dict[str, str] | None = None) -> Result:
        environment, junit = self.environment, self.environment.folder / "junit.xml"
        junit.unlink(missing_ok=True)
        env = environment.variables() | (variables or {})
        command = [str(environment.python), "-m", "pytest"]
        if tool:
            env["PYTHONPATH"] = str(environment.tool(tool))
        if tool == "rstest":
            command = [str(environment.tool(tool) / "bin/rstest"), "--python", command[0]]
        command += ["-q", "--tb=no", f"--junitxml={junit}", *args, *self._args]
        measured = timing.measure(command, self.project, env, LIMIT)
        (environment.folder / "changed.txt").write_text(measured.output)
        cases = ET.parse(junit).iter("testcase") if junit.exists() else ()
        ran, failed = set(), {}
        for case in cases:
            ran.add(name := _CLOCK.sub("", f"{case.get('classname')}::{case.get('name')}"))
            for failure in (it for it in case if it.tag in ("failure", "error")):
                failed[name] = failure.get("message", "")
        return Result(measured.seconds or LIMIT, ran, failed, measured.code)

    def git(self, *args: str) -> str:
        command = [
            "git",
            "-c",
            "user.name=benchmark",
            "-c",
            "user.email=benchmark@localhost",
            *args,
        ]
        return subprocess.run(
            command, cwd=self.project, check=True, capture_output=True, text=True
        ).stdout


class Misses:
    """Compares a run of the chosen tests with a full run, for one change after another."""

    def __init__(self, suite: Suite) -> None:
        self._suite = suite
        self.counts: collections.Counter[str] = collections.Counter()
        self._shares: dict[str, list[float]] = collections.defaultdict(list)
        self._all: set[str] = set()

    def begin(self) -> None:
        self._suite.record.unlink(missing_ok=True)
        self._all = self._suite.run("--warden-changed", *BOUNDS).ran
        if not self._all:
            sys.exit(f"no test ran: see {self._suite.environment.folder / 'changed.txt'}")

    def check(self, kind: str, description: str, variables: dict[str, str] | None = None) -> None:
        chosen = self._suite.run("--warden-changed", *BOUNDS, variables=variables)
        is_whole = chosen.ran >= self._all
        full = chosen if is_whole else self._suite.run("--warden", *BOUNDS, variables=variables)
        self._shares[kind].append(len(chosen.ran) / max(len(full.ran), 1))
        # A run that its session timeout has ended has not reached all that it chose.
        missed = full.failed.keys() - chosen.ran if chosen.seconds < 20 else set()
        self.counts.update(changes=1, failing=bool(full.failed), failures=len(full.failed))
        self.counts.update(missed=len(missed), false_greens=bool(full.code and not chosen.code))
        for name in sorted(missed):
            # The others fail only because of what an earlier test has left behind.
            alone = self._suite.run(
                "--warden", *BOUNDS, "-k", _FUNCTION.search(name)[1], variables=variables
            )
            self.counts.update(missed_that_fail_alone=name in alone.failed)
        for name in sorted(missed)[:3]:
            found = f"missed {name}: {full.failed[name][:200]}"
            print(f"  {description}: exit code {chosen.code}, {found}", flush=True)

    def show(self, name: str) -> None:
        shares = [
            f"{k} {statistics.median(v):.0%} of {len(v)}" for k, v in sorted(self._shares.items())
        ]
        print(f"{name}: {dict(self.counts)}; median share chosen: {', '.join(shares)}", flush=True)


def mutations(name: str, options: argparse.Namespace) -> int:
    suite = Suite(name)
    misses, mutator = Misses(suite), Mutator(suite.project, suite.folders, options.seed)
    misses.begin()
    recorded = suite.record.read_bytes()
    for _ in range(options.count or 200):
        mutation = mutator.any()
        suite.record.write_bytes(recorded)
        with mutation.applied():
            misses.check(mutation.kind, mutation.description, mutation.variables)
        mutator.restore_data()
    misses.show(name)
    return misses.counts["missed"]


def history(name: str, options: argparse.Namespace) -> int:
    """Each commit's tests come before its source, so that there are failures to be missed."""
    suite = Suite(name)
    misses, git_dir = Misses(suite), f"--git-dir={options.repository.resolve()}"
    log = ["log", "--first-parent", "--format=%h", f"-{(options.count or 30) + 1}", "HEAD", "--"]
    first, *commits = suite.git(git_dir, *log, *suite.folders).split()[::-1]

    def check_out(commit: str, folder: str) -> None:
        shutil.rmtree(suite.project / folder)
        archive = subprocess.run(
            ["git", git_dir, "archive", commit, folder], capture_output=True, check=True
        )
        subprocess.run(["tar", "-x"], input=archive.stdout, cwd=suite.project, check=True)

    (suite.environment.folder / "installed").unlink()
    for folder in suite.folders:
        check_out(first, folder)
    misses.begin()
    for commit in commits:
        for folder in reversed(suite.folders):
            check_out(commit, folder)
            misses.check(folder, f"{folder} of {commit}")
    misses.show(f"{name}, {first} to {commits[-1]}")
    return misses.counts["missed"]


def speed(name: str, options: argparse.Namespace) -> int:
    suite, warden = Suite(name), ["--warden", "-n2"]
    changed = [*warden, "--warden-changed"]
    # testmon selects nothing beside -m or -k unless it is told to.
    testmon = ["-pno:warden", "--testmon-forceselect"]
    testmon_data = suite.rootdir / ".testmondata"
    times: dict[str, list[float]] = collections.defaultdict(list)
    suite.run(*warden)
    for _ in range(3):
        suite.record.unlink(missing_ok=True)
        times["full"].append(suite.run(*warden).seconds)
        times["recording"].append(suite.run(*changed).seconds)
        times["no change"].append(suite.run(*changed).seconds)
    for file in suite.rootdir.glob(".testmondata*"):
        file.unlink()
    times["testmon recording"].append(suite.run(*testmon, tool="testmon").seconds)
    times["testmon no change"].append(suite.run(*testmon, tool="testmon").seconds)
    suite.git("init")
    (suite.project / ".git/info/exclude").write_text(".*\n__pycache__\n")
    suite.git("add", "-A")
    suite.git("commit", "--allow-empty", "-m", "Before the mutations")
    stored = {file: file.read_bytes() for file in (suite.record, testmon_data)}
    mutator = Mutator(suite.project, suite.folders, options.seed)
    for _ in range(9 if options.count is None else options.count):
        for file, content in stored.items():
            file.write_bytes(content)
        with mutator.of_code(is_test=False, in_function=True).applied():
            times["edit"].append(suite.run(*changed).seconds)
            times["testmon edit"].append(suite.run(*testmon, tool="testmon").seconds)
            rstest = suite.run("-n", "2", "-p", "no:warden", "--changed=HEAD", tool="rstest")
            times["rstest edit"].append(rstest.seconds)
    shutil.rmtree(suite.project / ".git")
    print(
        f"{name}:",
        ", ".join(f"{k} {statistics.median(v):.2f}" for k, v in times.items()),
        flush=True,
    )
    return 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=["mutations", "history", "speed"])
    parser.add_argument("names", nargs="*", metavar="SUITE", help=f"of {', '.join(SUITES)}")
    parser.add_argument("--count", type=int, help="how many changes for each suite")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--repository", type=Path, help="for history: the suite's git directory")
    parser.add_argument("--needs", nargs="+", help="for history: packages that old commits import")
    parser.add_argument("--wheel", type=Path, help="use this wheel of warden, and build none")
    parser.add_argument("--installed", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.task == "history" and not (options.repository and len(options.names) == 1):
        parser.error("history needs one suite, and --repository")
    names = options.names or (FOR_SPEED if options.task == "speed" else FOR_MISSES)
    if not options.installed:
        wheel = options.wheel.resolve() if options.wheel else environments.build_wheel()
        for environment in (Suite(name).environment for name in names):
            environment.install(wheel)
            if options.needs:
                environment.add(*options.needs)
            environment.install_tools(*(["testmon", "rstest"] if options.task == "speed" else []))
        again = [*network.UNSHARE, sys.executable, *sys.argv, "--installed"]
        return subprocess.run(again, check=False).returncode
    network.bring_up_loopback()
    timing.adopt_orphans()
    task = {"mutations": mutations, "history": history, "speed": speed}[options.task]
    return int(sum(task(name, options) for name in names) > 0)


if __name__ == "__main__":
    sys.exit(main())
