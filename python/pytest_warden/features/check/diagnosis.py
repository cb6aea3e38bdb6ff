"""Finding the likely cause of each difference, by a few more runs."""

from __future__ import annotations

import collections
from collections.abc import Iterable
from typing import Protocol

from pytest_warden.features.check import causes, record
from pytest_warden.features.check.causes import Cause
from pytest_warden.features.check.comparison import EXIT_CODE, Comparison, compare, same_outcomes
from pytest_warden.features.check.record import Record

# Each extra run costs a collection of the whole suite.
_MAX_TRIED_ALONE = 3
_MAX_WORKERS_REPLAYED = 4
_MAX_EXPLAINED = 3
_EXPLAIN_SECONDS = 60

_LOSSES = {record.TIMEOUT: causes.TIMEOUT, record.CRASH: causes.CRASH, record.MEMORY: causes.MEMORY}


class Runner(Protocol):
    """Runs the user's suite once more. ``purpose`` is shown to the user."""

    def plain(self, purpose: str, only: list[str] | None = None) -> Record: ...

    def supervised(self, purpose: str, workers: int | None = None) -> Record: ...

    def explain(self, nodeid: str, seconds: float) -> list[str]:
        """The lines of ``pytest-warden explain`` for the first run, if it names other tests."""


class Diagnosis:
    """Tries one explanation after another, for as long as some difference has none."""

    def __init__(self, runner: Runner, plain: Record, supervised: Record) -> None:
        self._runner, self._plain, self._supervised = runner, plain, supervised
        self._unexplained: list[str] = []
        self._causes: dict[str, Cause] = {}

    def explain(self, comparison: Comparison) -> dict[str, Cause]:
        """The exit code gets a cause of its own only if no test differs."""
        names = [difference.name for difference in comparison.differences]
        self._unexplained = [name for name in names if name != EXIT_CODE] or names
        steps = (self._read_losses, self._repeat_plain, self._use_one_worker, self._run_alone)
        for step in (*steps, self._replay_workers):
            if self._unexplained:
                step()
        self._conclude(causes.UNEXAMINED, self._unexplained)
        return self._causes

    def name_culprits(self) -> dict[str, list[str]]:
        """For some of the tests that fail because of others: which those are, and how."""
        kinds = (causes.NEEDS_OTHER_TEST, causes.ORDER, causes.COLLISION)
        names = [name for name, cause in self._causes.items() if cause in kinds]
        outcomes = self._supervised.outcomes
        failed = [n for n in names if any(o.startswith(("failed", "error")) for o in outcomes[n])]
        chosen = _spread_over_files(failed)[:_MAX_EXPLAINED]
        return {name: self._runner.explain(name, _EXPLAIN_SECONDS) for name in chosen}

    def _conclude(self, cause: Cause, names: Iterable[str]) -> None:
        explained = set(names).intersection(self._unexplained)
        self._causes |= {name: cause for name in self._unexplained if name in explained}
        self._unexplained = [name for name in self._unexplained if name not in explained]

    def _read_losses(self) -> None:
        if self._plain.died:
            self._conclude(causes.ENDS_PLAIN_RUN, [*self._plain.unfinished, EXIT_CODE])
        losses = self._supervised.losses
        for kind, cause in _LOSSES.items():
            self._conclude(cause, (name for name in losses if losses[name] == kind))

    def _repeat_plain(self) -> None:
        self._conclude(causes.FLAKY, compare(self._plain, self._runner.plain("again")).names)

    def _use_one_worker(self) -> None:
        single = self._supervised
        if single.workers > 1:
            single = self._runner.supervised("with one worker", workers=1)
        comparison = compare(self._plain, single)
        self._conclude(causes.ONE_WORKER, comparison.names)
        self._conclude(causes.UNKNOWN, comparison.unreached)
        # Collectors, missing and extra tests, and the exit code cannot be run by themselves.
        ran = set(_tests_run(self._plain)) & set(_tests_run(self._supervised))
        others = [name for name in self._unexplained if name not in ran]
        self._conclude(causes.UNEXAMINED, (name for name in others if name.endswith("[*]")))
        self._conclude(causes.PARALLEL_LOADING, others)

    def _run_alone(self) -> None:
        for name in _spread_over_files(self._unexplained)[:_MAX_TRIED_ALONE]:
            alone = self._runner.plain(f"only {name}", [name]).outcomes.get(name)
            if alone is not None and not same_outcomes(alone, self._plain.outcomes[name]):
                # A flaky test can agree with itself in two full runs by chance.
                again = self._runner.plain(f"only {name}, again", [name]).outcomes.get(name)
                is_steady = same_outcomes(alone, again)
                self._conclude(causes.NEEDS_OTHER_TEST if is_steady else causes.FLAKY, [name])

    def _replay_workers(self) -> None:
        """Runs a worker's tests serially, to tell a dependence on order from a collision."""
        unexplained = set(self._unexplained)
        sequences = self._supervised.sequences
        workers = sorted(sequences, key=lambda w: -len(unexplained.intersection(sequences[w])))
        for worker in workers[:_MAX_WORKERS_REPLAYED]:
            sequence, wanted = sequences[worker], set(self._unexplained)
            positions = [index for index, name in enumerate(sequence) if name in wanted]
            if not positions:
                continue
            replay = self._runner.plain(f"the tests of {worker}", sequence[: positions[-1] + 1])
            names = [name for name in replay.outcomes if name in wanted]
            outcomes = self._plain.outcomes
            changed = [n for n in names if not same_outcomes(replay.outcomes[n], outcomes[n])]
            self._conclude(causes.ORDER, changed)
            self._conclude(causes.COLLISION, names)


def _tests_run(run: Record) -> list[str]:
    return [name for sequence in run.sequences.values() for name in sequence]


def _spread_over_files(names: list[str]) -> list[str]:
    """Each file's first test, then each file's second, since neighbours tend to share a cause."""
    seen: collections.Counter[str] = collections.Counter()
    ranks = {}
    for name in names:
        file = name.partition("::")[0]
        ranks[name] = seen[file]
        seen[file] += 1
    return sorted(names, key=ranks.__getitem__)
