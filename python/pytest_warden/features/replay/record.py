"""The record of a run: its format, and finding and reading one."""

from __future__ import annotations

import collections
import json
import os
import platform
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple, TypedDict

import pytest

from pytest_warden.runtime import secrets

FORMAT = "pytest-warden run"
VERSION = 1
FOLDER = "runs"
_LARGEST_BYTES = 1 << 30

# A test's id as a record has it, and how many tests before it have the same id.
Key = tuple[str, int]


class Header(TypedDict):
    """All of a record but its workers."""

    format: str
    version: int
    rootdir: str
    # Relative to the rootdir.
    folder: str
    args: list[str]
    # Whether the working folder was on sys.path, as under `python -m pytest`.
    imports_from_folder: bool
    # Whether the one worker looked like a plain pytest.
    is_single: bool
    # PYTHONHASHSEED. Workers that were forked without one have a secret instead, in hexadecimal.
    hash_seed: str | None
    hash_secret: str | None
    # By their names in config.option.
    seeds: dict[str, int | str]
    versions: dict[str, str]


class Attempt(NamedTuple):
    """``start`` and ``end`` are positions among all starts and ends of the run."""

    nodeid: str
    start: int
    end: int
    outcome: str
    seconds: float
    worker: int


class Record(NamedTuple):
    """A record that has been read. The attempts are in the order of their starts."""

    path: Path
    header: Header
    attempts: list[Attempt]

    def attempt_at(self, nodeid: str) -> Attempt | None:
        """The test's first attempt that did not simply pass, or else its first."""
        own = [attempt for attempt in self.attempts if attempt.nodeid == nodeid]
        return min(own, key=lambda attempt: attempt.outcome == "passed", default=None)


def versions(config: pytest.Config) -> dict[str, str]:
    plugins = {dist.project_name: dist for _, dist in config.pluginmanager.list_plugin_distinfo()}
    own = {"Python": platform.python_version(), "pytest": pytest.__version__}
    return own | {name: dist.version for name, dist in plugins.items()}


def stored_ids(ids: Iterable[str]) -> str:
    """The ids as a record has them, joined by zero bytes: valid Unicode, and without secrets."""
    text = "\0".join(nodeid.replace("\0", "\\x00") for nodeid in ids)
    return secrets.mask_variables(text.encode("utf-8", "backslashreplace").decode())


def keys(stored: Iterable[str]) -> Iterator[Key]:
    seen: collections.Counter[str] = collections.Counter()
    for nodeid in stored:
        yield nodeid, seen[nodeid]
        seen[nodeid] += 1


def by_key(items: list[pytest.Item]) -> dict[Key, pytest.Item]:
    ids = stored_ids(item.nodeid for item in items).split("\0")
    return dict(zip(keys(ids), items, strict=False))


def newest_first(given: Path | None) -> list[Path]:
    """The given file, or the records in the given folder, or else those of this project."""
    if given and not given.is_dir():
        return [given]
    above = [folder / ".pytest_warden" for folder in (Path.cwd(), *Path.cwd().parents)]
    for folder in [given] if given else above:
        for pattern in (
            "run-*.json",
            f"{FOLDER}/run-*.json",
            f".pytest_warden/{FOLDER}/run-*.json",
        ):
            if found := sorted(folder.glob(pattern), reverse=True):
                return found
    if given:
        raise pytest.UsageError(f"{given} has no record of a run")
    return []


def read(path: Path) -> Record:
    try:
        if os.path.getsize(path) > _LARGEST_BYTES:
            raise pytest.UsageError(f"{path} is larger than a record can be, which is 1 GiB")
        content = json.loads(path.read_bytes())
        if content["format"] != FORMAT:
            raise KeyError
    except OSError as error:
        raise pytest.UsageError(f"cannot read {path}: {error.strerror}") from None
    except (ValueError, LookupError, TypeError, RecursionError):
        raise pytest.UsageError(f"{path} is not the record of a run, or is cut short") from None
    try:
        if content["version"] > VERSION:
            raise pytest.UsageError(f"{path} is from a newer pytest-warden")
        workers = content.pop("workers")
        attempts = [Attempt._make([*test, w["number"]]) for w in workers for test in w["tests"]]
        _check(content, attempts)
    except (ValueError, LookupError, TypeError):
        raise pytest.UsageError(f"{path} is damaged") from None
    return Record(path.resolve(), content, sorted(attempts, key=lambda attempt: attempt.start))


def _check(header: Any, attempts: list[Attempt]) -> None:
    texts = [header["rootdir"], header["folder"], header["hash_seed"] or "", *header["args"]]
    are_texts = all(type(text) is str and "\0" not in text for text in texts)
    are_tables = type(header["seeds"]) is type(header["versions"]) is dict
    are_whole = Header.__required_keys__ <= header.keys() and all(
        [type(value) for value in (a.nodeid, a.start, a.end, a.worker)] == [str, int, int, int]
        and 0 <= a.start < a.end
        and a.seconds >= 0
        for a in attempts
    )
    has_secret = len(bytes.fromhex(header["hash_secret"] or "")) in (0, 24)
    if not (are_texts and are_tables and are_whole and has_secret and attempts):
        raise ValueError
