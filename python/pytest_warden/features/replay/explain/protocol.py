"""What the command and the process of one step tell each other, through the step's folder."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Literal, NamedTuple

from pytest_warden.features.replay.record import Key

RESULTS = "results.jsonl"
# The step goes on from where it waits once a file of this name exists.
START, RESUME = "start", "resume"
_ORDER = "order.json"


class Order(NamedTuple):
    """What a step is to do."""

    # To load the suite and be forked, to run `tests`, or to run what pytest's arguments choose.
    mode: Literal["template", "tests", "arguments"]
    # The victim is the last.
    tests: list[Key]
    seeds: dict[str, int | str]
    imports_from_folder: bool
    # The folder for temporary files and the journal. Two steps that run beside each other share it.
    shared: str
    lists_leaks: bool = False
    # The names of the leaks to undo before the victim runs.
    undo: tuple[str, ...] = ()
    waits_for_start: bool = False
    # Stand still after this many uses of a file or port. 0 means never.
    pause: int = 0
    # Steps that run beside each other have workers' names, by which plugins keep databases apart.
    worker: str | None = None

    def write(self, folder: Path) -> None:
        (folder / _ORDER).write_text(json.dumps(self))

    @classmethod
    def read(cls, folder: Path) -> Order:
        order = cls(*json.loads((folder / _ORDER).read_bytes()))
        return order._replace(tests=[(nodeid, count) for nodeid, count in order.tests])


class Loaded(NamedTuple):
    """What a template has found."""

    ids: list[str]
    errors: list[str]
    rootdir: str
    timeouts: list[float | None]
    # Whether loading has done something that rules out forks, and two loads at the same time.
    # For each test, the locks and resources that keep it from others. None if it runs alone.
    guards: list[list[str] | None]
    has_effects: bool
    hash_secret: str | None
    # Whether pytest's configuration asks for workers, and whether pytest-randomly is there.
    is_parallel: bool
    is_shuffled: bool


class Leak(NamedTuple):
    """Something that tests have left changed."""

    kind: str
    name: str
    before: str
    after: str
