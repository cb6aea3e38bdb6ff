"""Reading a shard's result file."""

from __future__ import annotations

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest

from pytest_warden.features.shards.results import FORMAT, VERSION


def _valid(text: str) -> str:
    return text.encode("utf-8", "backslashreplace").decode()


def is_result_file(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return FORMAT.encode() in file.read(len(FORMAT) + 16)


class ShardFile:
    """What the file says of the shard's part in the whole, as ``shard_faults`` reads it."""

    def __init__(self, path: Path) -> None:
        self._path, self.file = path, _valid(str(path))
        self.collected: list[tuple[str, int]] = []
        self.ran: list[str] = []
        self.ending: dict[str, Any] = {}
        self.has_failures = False
        self.first_start = float("inf")
        try:
            self._read()
        except OSError as error:
            raise pytest.UsageError(f"cannot read {path}: {error.strerror}") from None
        except (ValueError, LookupError, TypeError):
            raise pytest.UsageError(f"{path} is not the result file of a shard") from None
        self.is_complete = bool(self.ending)
        code: int = self.ending.get("exit_code", 0)
        self.exit_code = 0 if code == pytest.ExitCode.NO_TESTS_COLLECTED else code

    def _read(self) -> None:
        with self._path.open("rb") as file:
            head = json.loads(file.readline(1 << 16))
        if head["format"] != FORMAT:
            raise ValueError
        if head["version"] > VERSION:
            raise pytest.UsageError(f"{self._path} is from a newer pytest-warden")
        self.shard = tuple(head["shard"])
        self.hash_seed, self.timings = head["hash_seed"], head["timings"]
        self.workers, self.ini = head["workers"], head["ini"]
        outcomes: dict[object, str] = {}
        for kind, value in self.entries():
            if kind == "collected":
                self.collected = [(_valid(test), digest) for test, digest in value]
            elif kind == "end":
                self.ending = value
            elif kind == "report":
                self.has_failures |= value["outcome"] == "failed"
                self.first_start = min(self.first_start, value.get("start") or self.first_start)
                # An attempt that is to be run again gives no result.
                if value.get("$report_type") == "TestReport" and value["outcome"] != "rerun":
                    is_result = value["when"] == "call" or value["outcome"] != "passed"
                    if is_result:
                        outcomes[value.get("item_index", value["nodeid"])] = _valid(value["nodeid"])
        self.ran = list(outcomes.values())

    def entries(self) -> Iterator[tuple[str, Any]]:
        with self._path.open("rb") as file:
            file.readline()
            # A run that was killed may have written a part of its last line.
            for line in file:
                if line.endswith(b"\n") and line.strip():
                    kind, value = json.loads(line)
                    yield kind, value
