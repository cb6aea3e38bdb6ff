"""The format of a shard's result file: JSON on each line, so that it is written as the run goes."""

from __future__ import annotations

from pathlib import Path
from typing import TextIO, TypedDict

import pytest

from pytest_warden.features.shards.settings import Shard

FORMAT = "pytest-warden shard"
VERSION = 2


class Header(TypedDict, total=False):
    """The first line of the file. Every other line is a pair of a kind and a value."""

    format: str
    version: int
    # K and N.
    shard: tuple[int, int]
    # A shard that has failed to start has none of the keys below.
    hash_seed: str
    # A checksum of the timings by which the suite was split.
    timings: str
    workers: int
    ini: dict[str, object]
    # The run's id, and the CI system's variable that gave it. Version 1 ends before this key.
    run: tuple[str, str | None] | None
    # Where the shard ran and wrote this file, and its warden_shard_ignore patterns.
    rootdir: str
    path: str
    ignored: list[str]


class Footer(TypedDict, total=False):
    """The value of the last line, which a killed run does not write."""

    exit_code: int
    reason: str
    # From record_testsuite_property.
    properties: list[tuple[str, str]]
    deselected: int


def header(shard: Shard) -> Header:
    """The part of the header that is known before the shard starts."""
    return {"format": FORMAT, "version": VERSION, "shard": (shard.number, shard.count)}


def create(path: Path) -> TextIO:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        return path.open("w", encoding="utf-8")
    except OSError as error:
        raise pytest.UsageError(f"cannot write {path}: {error.strerror}") from None
