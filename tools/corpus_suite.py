"""Runs one suite of the corpus in each mode, and compares as ``pytest-warden check`` does.

``compare.py`` starts this script with the suite's own Python, in a new network namespace.
"""

from __future__ import annotations

import argparse
import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

from corpus import catalog, modes, network
from corpus.environments import Environment
from pytest_warden.features.check import listing, record, runs
from pytest_warden.features.check.comparison import compare
from pytest_warden.features.check.record import Record
from pytest_warden.features.check.request import Request

# Fixed, so that a stored plain run stays comparable.
SEED = 1
HANG_LIMIT = 120
SHARDS = 3
LISTED = 10


class SuiteRuns:
    """Each run has a folder, which keeps its record and its output until the next such run."""

    def __init__(self, environment: Environment) -> None:
        self._environment = environment
        self._args = environment.suite.pytest_args

    def plain(self, reuse: bool) -> Record:
        folder, stamp = self._environment.runs / "plain", self._environment.runs / "plain.json"
        inputs = [self._environment.digest, self._args, self._environment.suite.env]
        stored = json.loads(stamp.read_bytes()) if reuse and stamp.exists() else {}
        if stored.get("inputs") == inputs:
            return record.read(folder, stored["exit_code"], "")
        stamp.unlink(missing_ok=True)
        result = self._run("plain", Request(supervised=False, seed=SEED, workers=0))
        if not result.stopped_early:
            stamp.write_text(json.dumps({"inputs": inputs, "exit_code": result.exit_code}))
        return result

    def other(self, mode: str) -> Record:
        if mode == "shards":
            return self._shards()
        if mode == "xdist":
            return self._xdist()
        state = self._environment.runs / "state"
        if mode == "cold":
            self._new_folder(state.name).mkdir()
        elif mode == "warm" and not state.exists():
            self.other("cold")
        workers = {"one": 1, "many": 2 * len(os.sched_getaffinity(0)) + 1}.get(mode, 2)
        shared = str(state) if mode in ("cold", "warm") else None
        return self._run(mode, Request(True, SEED, workers, shared_state=shared))

    def _new_folder(self, name: str) -> Path:
        folder = self._environment.runs / name
        shutil.rmtree(folder, ignore_errors=True)
        return folder

    def _run(self, name: str, request: Request) -> Record:
        folder = self._new_folder(name)
        result = runs.run(request, self._args, folder, HANG_LIMIT)
        (folder / "output.txt").write_text(result.output, errors="backslashreplace")
        return result

    def _xdist(self) -> Record:
        os.environ["PYTHONPATH"] = str(self._environment.tool("xdist"))
        try:
            return self._run("xdist", Request(supervised=False, seed=SEED, workers=2))
        finally:
            del os.environ["PYTHONPATH"]

    def _shards(self) -> Record:
        """Twice: the second time, the suite is split by the timings of the first."""
        files = self._new_folder("shard-files")
        (files / "results").mkdir(parents=True)
        timings = files / "timings.json"
        timings.write_text("{}")
        for _ in range(2):
            for number in range(1, SHARDS + 1):
                shard = [f"--warden-shard={number}/{SHARDS}", f"--warden-timings={timings}", "-n1"]
                shard.append(f"--warden-shard-results={files}/results/warden-shard-{number}.jsonl")
                shard.append(f"--warden-history-db={files}/history.sqlite3")
                _module(files / f"{number}.txt", "pytest", *shard, *self._args)
            folder = self._new_folder("shards")
            recording = Request(supervised=False, seed=SEED).write(folder)
            merge = ["merge", str(files / "results"), f"--timings={timings}", "--", *recording]
            exit_code = _module(folder / "output.txt", "pytest_warden", *merge)
        return record.read(folder, exit_code, (folder / "output.txt").read_text(errors="replace"))


def _module(log: Path, *args: str) -> int:
    env = os.environ | {"PYTHONHASHSEED": str(SEED)}
    with log.open("wb") as file:
        command = [sys.executable, "-m", *args]
        return subprocess.run(command, env=env, stdout=file, stderr=file, check=False).returncode


def judge(plain: Record, other: Record, mode: str) -> tuple[str, list[str]]:
    """The table's cell, and the first differences."""
    if other.could_not_start:
        return "**did not start**", [listing.last_output(other)]
    differences = compare(plain, other).differences
    runner = "xdist" if mode == "xdist" else "warden"
    entries = (listing.entry(each, plain, other, runner) for each in differences[:LISTED])
    details = [line for entry in entries for line in entry]
    return f"**{len(differences)} differ**" if differences else modes.SAME, details


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suite")
    parser.add_argument("verdicts", type=Path, help="the JSON file to write")
    parser.add_argument("modes", nargs="*")
    parser.add_argument("--reuse-plain", action="store_true")
    options = parser.parse_args()
    network.bring_up_loopback()
    suite = catalog.load()[options.suite]
    suite_runs = SuiteRuns(Environment(suite))

    def show(mode: str, verdict: str, began: float, details: list[str]) -> None:
        line = f"{suite.name}, {mode}: {verdict} ({time.monotonic() - began:.1f} s)"
        print(line, *details, sep="\n", file=sys.stderr)

    began = time.monotonic()
    plain = suite_runs.plain(options.reuse_plain)
    passed = sum("passed" in outcomes for outcomes in plain.outcomes.values())
    # Two runs that both fail to collect would be equal, and prove nothing.
    if plain.stopped_early or not passed:
        show("plain", "broken", began, [listing.last_output(plain)])
        return 1
    show("plain", f"{plain.tests} tests, {passed} pass, exit code {plain.exit_code}", began, [])
    verdicts = {"tests": str(plain.tests)}
    for mode in options.modes:
        began = time.monotonic()
        verdicts[mode], details = judge(plain, suite_runs.other(mode), mode)
        show(mode, verdicts[mode], began, details)
    options.verdicts.write_text(json.dumps(verdicts))
    return 0


if __name__ == "__main__":
    sys.exit(main())
