"""Reading a shard's result file."""

from __future__ import annotations

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest

from pytest_warden.features.shards.results import FORMAT, VERSION, Footer, Header


def _escape_surrogates(text: str) -> str:
    return text.encode("utf-8", "backslashreplace").decode()


def is_result_file(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return FORMAT.encode() in file.read(len(FORMAT) + 16)


class ShardFile:
    """One shard's result file. ``_native.shard_faults`` reads the public attributes."""

    def __init__(self, path: Path) -> None:
        self._path, self.file = path, _escape_surrogates(str(path))
        self.collected: list[tuple[str, int]] = []
        self.ran: list[str] = []
        self.ending: Footer = {}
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
            header: Header = json.loads(file.readline(1 << 16))
        if header["format"] != FORMAT:
            raise ValueError
        if header["version"] > VERSION:
            raise pytest.UsageError(f"{self._path} is from a newer pytest-warden")
        self.shard = tuple(header["shard"])
        self.hash_seed, self.timings = header["hash_seed"], header["timings"]
        self.workers, self.ini = header["workers"], header["ini"]
        outcomes: dict[object, str] = {}
        for kind, value in self.entries():
            if kind == "collected":
                self.collected = [(_escape_surrogates(test), digest) for test, digest in value]
            elif kind == "end":
                self.ending = value
            elif kind == "report":
                self.has_failures |= value["outcome"] == "failed"
                self.first_start = min(self.first_start, value.get("start") or self.first_start)
                # An attempt that is to be run again gives no result.
                if value.get("$report_type") == "TestReport" and value["outcome"] != "rerun":
                    is_result = value["when"] == "call" or value["outcome"] != "passed"
                    if is_result:
                        outcomes[value.get("item_index", value["nodeid"])] = _escape_surrogates(
                            value["nodeid"]
                        )
        self.ran = list(outcomes.values())

    def entries(self) -> Iterator[tuple[str, Any]]:
        """Yields the kind and value of each line. Reports are in pytest's serialised form."""
        with self._path.open("rb") as file:
            file.readline()
            # A run that was killed may have written a part of its last line.
            for line in file:
                if line.endswith(b"\n") and line.strip():
                    kind, value = json.loads(line)
                    yield kind, value
