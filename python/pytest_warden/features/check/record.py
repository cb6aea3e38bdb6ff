"""What one run did, read from the file that the recorder wrote."""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

import pytest

FILE = "record.jsonl"

COLLECTION_ERROR = "collection error"
TIMEOUT, CRASH, MEMORY = "timeout", "crash", "memory"

# One line of the file.
Event = (
    tuple[Literal["process"], int]
    | tuple[Literal["start"], str]
    | tuple[Literal["worker"], str, str]
    | tuple[Literal["outcome"], str, str, str]
    | tuple[Literal["loss"], str, str]
    | tuple[Literal["seconds"], float]
    | tuple[Literal["finish"], str]
    | tuple[Literal["end"], str]
)

_COMPLETE = (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED, pytest.ExitCode.NO_TESTS_COLLECTED)


@dataclasses.dataclass
class Record:
    """The outcomes of one run, by node id."""

    exit_code: int
    output: str
    # The run was killed, because nothing happened for too long.
    hung: bool
    # Tests that share an id share a list. Collectors that failed or were skipped are here too.
    outcomes: dict[str, list[str]] = dataclasses.field(default_factory=dict)
    messages: dict[str, str] = dataclasses.field(default_factory=dict)
    losses: dict[str, str] = dataclasses.field(default_factory=dict)
    # Each worker's tests, in the order in which it ran them.
    sequences: dict[str, list[str]] = dataclasses.field(default_factory=dict)
    tests: int = 0
    workers: int = 1
    # The longest of the collection, the tests' phases and the final reports.
    longest_seconds: float = 0.0
    has_ended: bool = False
    # The tests that were running when the reporting process died or hung.
    unfinished: set[str] = dataclasses.field(default_factory=set)

    @property
    def died(self) -> bool:
        return self.hung or not self.has_ended

    @property
    def stopped_early(self) -> bool:
        return not self.has_ended or self.exit_code not in _COMPLETE

    @property
    def could_not_start(self) -> bool:
        is_empty = not self.outcomes and self.exit_code != pytest.ExitCode.NO_TESTS_COLLECTED
        return is_empty or (self.exit_code == pytest.ExitCode.USAGE_ERROR and not self.tests)


def _events(folder: Path) -> Iterator[Event]:
    try:
        with open(folder / FILE, "rb") as file:
            yield from (tuple(json.loads(line)) for line in file if line.endswith(b"\n"))
    except FileNotFoundError:
        return


def reporting_process(folder: Path) -> int | None:
    """The id of the process that writes the record, from the first line."""
    return next((int(event[1]) for event in _events(folder)), None)


def read(folder: Path, exit_code: int, output: str, hung: bool = False) -> Record:
    record = Record(exit_code, output, hung)
    for event in _events(folder):
        match event:
            case ["start", nodeid]:
                record.unfinished.add(nodeid)
                record.outcomes.setdefault(nodeid, [])
            case ["worker", nodeid, worker]:
                record.tests += 1
                record.sequences.setdefault(worker, []).append(nodeid)
            case ["outcome", nodeid, outcome, message]:
                record.outcomes.setdefault(nodeid, []).append(outcome)
                if message:
                    record.messages.setdefault(nodeid, message)
            case ["loss", nodeid, kind]:
                record.losses[nodeid] = kind
            case ["seconds", seconds]:
                record.longest_seconds = max(record.longest_seconds, seconds)
            case ["finish", nodeid]:
                record.unfinished.discard(nodeid)
            case ["end", workers]:
                record.has_ended = True
                record.unfinished.clear()
                record.workers = max(1, int(workers)) if workers.isdigit() else 1
    for nodeid in record.unfinished:
        record.outcomes[nodeid].append("hung" if hung else "crashed pytest")
    return record
