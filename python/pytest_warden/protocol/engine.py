"""The arguments of the engine. ``crates/warden-py/src/arguments.rs`` reads them by attribute."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple

if TYPE_CHECKING:
    import pytest

# A program's arguments, environment and working folder.
Program = tuple[list[str], list[tuple[str, str]], Path]


class EngineLaunch(NamedTuple):
    """What is known before the conftests load. See ``warden_engine::Launch``."""

    start: str
    is_single: bool
    expected_units: int
    first_workers: int
    worker: Program
    root_keeper: Program
    folder: Path
    home: Path
    collect_timeout: float | None
    # How many seconds ago the run began.
    age: float


class EngineSettings(NamedTuple):
    """What is known once pytest is configured. See ``warden_engine::Settings``."""

    workers: int
    work_stealing: bool
    chunk_size: int | None
    max_failures: int
    max_crashes: int | None
    grace: float
    timeout: float | None
    collect_timeout: float | None
    session_timeout: float | None
    slow_after: float
    max_memory: int | None
    memory_budget: int | None
    leaks: str
    history: Path | None
    quarantine: bool
    has_timeline: bool


class CollectedTest(NamedTuple):
    """One test, reduced to what scheduling needs. See ``warden_protocol::collection::Test``."""

    id: bytes
    values: int
    file: int
    fixture_set: int
    group: int | None
    locks: Sequence[int]
    serial: bool
    placed: bool
    ignored: bool
    slot: int | None
    # The number of each counted resource, and the amount.
    needs: Sequence[tuple[int, int]]
    cores: int | None


class CollectedSuite(NamedTuple):
    """A worker's tests. See ``warden_protocol::collection::Collection``."""

    tests: list[CollectedTest]
    definitions: list[str]
    # For each set-up: its definition, and whether it lasts for the whole session.
    fixtures: list[tuple[int, bool]]
    fixture_sets: list[tuple[int, ...]]
    order: Literal["free", "within worker", "requested"]
    # The name and the capacity of each lock and counted resource.
    resources: list[tuple[str, int]]


class Demands(NamedTuple):
    """The counted resources and cores that tests need. Most tests are in neither table."""

    capacities: dict[str, int]
    amounts: dict[pytest.Item, dict[str, int]]
    cores: dict[pytest.Item, int]
