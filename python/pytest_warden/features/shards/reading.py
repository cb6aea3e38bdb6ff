"""Reading a shard's result file."""

from __future__ import annotations

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest

from pytest_warden import _native
from pytest_warden.features.shards.file_format import FORMAT, VERSION, Footer, Header


def escape_surrogates(text: str) -> str:
    return text.encode("utf-8", "backslashreplace").decode()


def is_result_file(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return FORMAT.encode() in file.read(len(FORMAT) + 16)


class ShardFile:
    """One shard's result file. ``_native.shard_faults`` reads the public attributes."""

    def __init__(self, path: Path) -> None:
        self._path, self.file = path, escape_surrogates(str(path))
        self.collected: list[tuple[str, int]] = []
        self.ran: list[str] = []
        self.unaffected: list[str] = []
        self.ending: Footer = {}
        self.files: str | None = None
        self.files_now: _native.Inventory | None = None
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
        self._header, self.is_started = header, "hash_seed" in header
        self.hash_seed, self.timings = header.get("hash_seed", ""), header.get("timings", "")
        self.workers, self.ini = header.get("workers", 1), header.get("ini", {})
        self.has_provenance = header["version"] > 1
        self.run = tuple(run) if (run := header.get("run")) else None
        outcomes: dict[object, str] = {}
        for kind, value in self.entries():
            if kind == "collected":
                self.collected = [(escape_surrogates(test), digest) for test, digest in value]
            elif kind == "unaffected":
                self.unaffected = list(map(escape_surrogates, value))
            elif kind == "files":
                self.files = json.dumps(value)
            elif kind == "end":
                self.ending = value
            elif kind == "report":
                self.has_failures |= value["outcome"] == "failed"
                self.first_start = min(self.first_start, value.get("start") or self.first_start)
                # An attempt that is to be run again gives no result.
                if value.get("$report_type") == "TestReport" and value["outcome"] != "rerun":
                    is_result = value["when"] == "call" or value["outcome"] != "passed"
                    if is_result:
                        outcomes[value.get("item_index", value["nodeid"])] = escape_surrogates(
                            value["nodeid"]
                        )
        self.ran = list(outcomes.values())
        if self.has_provenance and self.ending and not self.files:
            raise ValueError

    def list_files_now(self) -> bool:
        """Lists the shard's checkout again, if this file still lies where the shard wrote it.

        Without a run id, only this shows a result file that a broken ini file has left in place:
        pytest then fails before it loads any plugin.
        """
        header = self._header
        is_in_place = header.get("path") == str(self._path.resolve())
        if is_in_place and not self.run and (rootdir := Path(header["rootdir"])).is_dir():
            self.files_now = _native.Inventory(rootdir, header["ignored"])
        return self.files_now is not None

    def entries(self) -> Iterator[tuple[str, Any]]:
        """Yields the kind and value of each line. Reports are in pytest's serialised form."""
        with self._path.open("rb") as file:
            file.readline()
            # A run that was killed may have written a part of its last line.
            for line in file:
                if line.endswith(b"\n") and line.strip():
                    kind, value = json.loads(line)
                    yield kind, value
