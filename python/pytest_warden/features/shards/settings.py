"""The flags of a shard, read and checked."""

from __future__ import annotations

import dataclasses
from pathlib import Path

from pytest_warden.config.values import TEXT, Sources, first

# The default for PYTHONHASHSEED. All shards need the same seed: under another, a parameter from a
# set keeps its id but not its value.
HASH_SEED = "0"
_MAX_SHARDS = 10_000


@dataclasses.dataclass(frozen=True)
class Shard:
    """Part ``number`` of ``count``, which is counted from 1."""

    number: int
    count: int
    timings: Path | None
    results: Path
    run: str | None
    ignored: list[str]


def _part(text: str) -> tuple[int, int]:
    number, count = map(int, text.split("/"))
    if not 1 <= number <= count <= _MAX_SHARDS:
        raise ValueError(text)
    return number, count


def read(given: Sources) -> Shard | None:
    part = first(
        (f"K/N, with K from 1 to N, and N up to {_MAX_SHARDS}", _part), *given.own("shard")
    )
    if part is None:
        return None
    default = given.config.invocation_params.dir / "warden-shard-{}-of-{}.jsonl".format(*part)
    return Shard(
        *part,
        timings=given.own_path("timings"),
        results=given.own_path("shard-results") or default,
        run=first(TEXT, *given.own("shard-run")),
        ignored=(first(TEXT, *given.own("shard-ignore")) or "").split(),
    )
