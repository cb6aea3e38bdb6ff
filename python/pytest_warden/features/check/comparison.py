"""Comparing the records of two runs."""

from __future__ import annotations

import collections
import dataclasses
import re

from pytest_warden.features.check.record import Record

EXIT_CODE = "exit code"

_SUBTEST = re.compile(r"subtest \d+ ")


@dataclasses.dataclass(frozen=True)
class Difference:
    """A test, a collector or the exit code, with its outcome in each run."""

    name: str
    plain: str
    other: str


@dataclasses.dataclass
class Comparison:
    """How a run differs from the plain one."""

    differences: list[Difference] = dataclasses.field(default_factory=list)
    # Tests that one run lacks because it stopped early. Whatever stopped it is a difference.
    unreached: set[str] = dataclasses.field(default_factory=set)
    # How many tests had other ids in the two runs, and were matched by their function.
    renamed: int = 0

    @property
    def names(self) -> set[str]:
        return {difference.name for difference in self.differences}


def compare(plain: Record, other: Record) -> Comparison:
    comparison = Comparison()
    ours, theirs = dict(plain.outcomes), dict(other.outcomes)
    comparison.renamed = _merge_renamed(ours, theirs)
    for name in ours | theirs:
        left, right = ours.get(name), theirs.get(name)
        if (left is None and _stopped_before(plain, right)) or (
            right is None and _stopped_before(other, left)
        ):
            comparison.unreached.add(name)
        elif not same_outcomes(left, right) or name in plain.unfinished:
            texts = _describe(left, right), _describe(right, left)
            comparison.differences.append(Difference(name, *texts))
    codes = _exit_code(plain), _exit_code(other)
    # Two runs that died, or stopped at different tests, must not pass for equal.
    if codes[0] != codes[1] or plain.died or (comparison.unreached and not comparison.differences):
        comparison.differences.append(Difference(EXIT_CODE, *codes))
    return comparison


def same_outcomes(left: list[str] | None, right: list[str] | None) -> bool:
    """Tests that share an id may report in any order."""
    return left is not None and right is not None and sorted(left) == sorted(right)


def _stopped_before(record: Record, outcomes: list[str] | None) -> bool:
    """Whether stopping early explains that ``record`` lacks a node with these outcomes."""
    return record.stopped_early and not _is_collector(outcomes)


def _is_collector(outcomes: list[str] | None) -> bool:
    """A collector is recorded only if it failed or was skipped."""
    return any("collection" in outcome for outcome in outcomes or ())


def _exit_code(record: Record) -> str:
    if record.hung:
        return "none, it hung"
    return str(record.exit_code) if record.has_ended else "none, it crashed"


def _merge_renamed(ours: dict[str, list[str]], theirs: dict[str, list[str]]) -> int:
    """Join the tests whose parameter ids are new in each run, such as a time, as ``name[*]``.

    That is done only where a function has equally many such tests in both runs.
    """
    mine, others = _unmatched_by_function(ours, theirs), _unmatched_by_function(theirs, ours)
    functions = [name for name in mine if len(mine[name]) == len(others.get(name, ()))]
    for function in functions:
        for outcomes, nodeids in ((ours, mine[function]), (theirs, others[function])):
            joined = [outcome for nodeid in nodeids for outcome in outcomes.pop(nodeid)]
            outcomes.setdefault(f"{function}[*]", []).extend(joined)
    return sum(len(mine[function]) for function in functions)


def _unmatched_by_function(
    ours: dict[str, list[str]], theirs: dict[str, list[str]]
) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for nodeid in ours:
        path, _, name = nodeid.partition("::")
        if nodeid not in theirs and "[" in name:
            found.setdefault(f"{path}::{name.partition('[')[0]}", []).append(nodeid)
    return found


def _describe(outcomes: list[str] | None, beside: list[str] | None) -> str:
    """The outcomes in words. Subtests that agree are left out, because there can be thousands."""
    if outcomes is None:
        return "no error" if _is_collector(beside) else "not run"
    counts, others = collections.Counter(outcomes), collections.Counter(beside or ())
    own = [name for name in counts if not _SUBTEST.match(name)]
    subtests = [name for name in counts if _SUBTEST.match(name) and counts[name] != others[name]]
    words = [f"{counts[n]} times {n}" if counts[n] > 1 else n for n in own + subtests[:3]]
    if len(subtests) > 3:
        words.append(f"{len(subtests) - 3} more subtests")
    return ", ".join(words) or "no result"
