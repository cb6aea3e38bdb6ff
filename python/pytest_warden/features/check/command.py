"""The command itself: two runs, their comparison, and an exit code."""

from __future__ import annotations

import io
import json
import sys
from pathlib import Path

import pytest

from pytest_warden import _native
from pytest_warden.features.check import listing, runs
from pytest_warden.features.check.comparison import compare
from pytest_warden.features.check.diagnosis import Diagnosis
from pytest_warden.features.check.record import Record
from pytest_warden.features.check.request import Request
from pytest_warden.runtime import hosted, private

# Plain pytest has no deadlines. By default, a plain run counts as hung once it has been silent for
# this many seconds, and this many times as long as the slowest step took under warden.
_MIN_HANG_LIMIT = 60.0
_HANG_FACTOR = 5


class SuiteRunner:
    """Runs the user's suite, each time with the same seed and in a new folder."""

    def __init__(self, args: list[str], folder: Path, hang_limit: float | None) -> None:
        self._args, self._folder = args, folder
        self._hang_limit = self._plain_hang_limit = hang_limit
        self._seed = runs.choose_seed()
        self._count = 0

    def plain(self, purpose: str, only: list[str] | None = None) -> Record:
        request = Request(supervised=False, seed=self._seed, workers=0, only=only)
        return self._run(f"plain pytest, {purpose}", request, self._plain_hang_limit)

    def supervised(self, purpose: str, workers: int | None = None) -> Record:
        request = Request(supervised=True, seed=self._seed, workers=workers)
        record = self._run(f"warden, {purpose}", request, self._hang_limit)
        if self._plain_hang_limit is None:
            self._plain_hang_limit = max(_MIN_HANG_LIMIT, _HANG_FACTOR * record.longest_seconds)
        return record

    def explain(self, nodeid: str, seconds: float) -> list[str]:
        print(f"check: looking for the tests behind {nodeid}", file=sys.stderr, flush=True)
        own = ["--json", f"--record={self._folder / '1'}", "--new-args", f"--time-limit={seconds}"]
        here = Path.cwd()
        command, environ, _ = hosted.command_program(here)
        program = [*command, "explain", nodeid, *own, "--", *self._args], environ, here
        code, output = _native.run_hosted(hosted.root_keeper(here), program)
        if code == pytest.ExitCode.INTERRUPTED:
            raise KeyboardInterrupt
        answer = json.loads(output) if code == 0 else {}
        # The record is gone with this command, so a replay of it is of no use.
        lines = answer["text"].splitlines() if answer.get("tests") else []
        return [line for line in lines if line and "pytest-warden replay" not in line]

    def _run(self, title: str, request: Request, hang_limit: float | None) -> Record:
        print(f"check: running {title}", file=sys.stderr, flush=True)
        self._count += 1
        return runs.run(request, self._args, self._folder / str(self._count), hang_limit)


def run(args: list[str], hang_limit: float | None) -> int:
    """Returns 1 if the runs differ. Raises ``UsageError`` if there is nothing to compare."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A test's id or message can hold any character, even half of a surrogate pair.
        sys.stdout.reconfigure(errors="backslashreplace")
    with private.temp_folder() as folder:
        runner = SuiteRunner(args, folder, hang_limit)
        # Warden goes first, so that its durations can tell a slow plain run from a hung one.
        supervised = _require_started("the run under warden", runner.supervised("all tests"))
        plain = _require_started("the plain run", runner.plain("all tests"))
        comparison = compare(plain, supervised)
        if not comparison.differences and not plain.sequences:
            raise _error("no test ran, so there is nothing to compare", plain)
        diagnosis = Diagnosis(runner, plain, supervised)
        causes, culprits = diagnosis.explain(comparison), diagnosis.name_culprits()
    print(file=sys.stderr, flush=True)
    print(*listing.lines(comparison, causes, culprits, plain, supervised), sep="\n")
    return int(bool(comparison.differences))


def _require_started(name: str, record: Record) -> Record:
    if record.could_not_start:
        ending = "it hung" if record.hung else f"exit code {record.exit_code}"
        raise _error(f"{name} ran no test ({ending})", record)
    return record


def _error(text: str, record: Record) -> pytest.UsageError:
    return pytest.UsageError(f"{text}:\n{listing.last_output(record)}")
