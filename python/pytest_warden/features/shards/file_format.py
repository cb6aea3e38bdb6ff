"""The format of a shard's result file: JSON on each line, so that it is written as the run goes."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Iterator
from pathlib import Path
from typing import TypedDict

from pytest_warden.features.shards.settings import Shard
from pytest_warden.runtime.errors import WardenError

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


class Writer:
    """Writes a result file, and keeps the first error for ``check``.

    An exception from a report hook would end the run with an internal error.
    """

    def __init__(self, path: Path, first_line: Header) -> None:
        self._path = path
        self.error: OSError | None = None
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            self._file = path.open("w", encoding="utf-8")
        except OSError as error:
            raise self._explain(error) from None
        self.write_line(json.dumps(first_line))
        self.flush()
        self.check()

    def write_line(self, line: str) -> None:
        if not self._file.closed:
            with self._keeping_error():
                self._file.write(line + "\n")

    def flush(self) -> None:
        if not self._file.closed:
            with self._keeping_error():
                self._file.flush()

    def close(self) -> None:
        with self._keeping_error():
            self._file.close()

    def check(self) -> None:
        """Raises a usage error if a line has been lost."""
        if self.error:
            raise self._explain(self.error)

    def _explain(self, error: OSError) -> WardenError:
        return WardenError(
            f"cannot write the shard's results to {self._path}: {error.strerror}",
            "--warden-shard-results=FILE names another place for them",
        )

    @contextlib.contextmanager
    def _keeping_error(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self.error = error
            # Nothing may follow a gap, or the file could pass for a whole one.
            with contextlib.suppress(OSError):
                self._file.close()
