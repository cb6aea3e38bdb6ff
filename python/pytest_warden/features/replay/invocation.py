"""Starting pytest as a recorded run was started, on this machine."""

from __future__ import annotations

import os
import sys
from pathlib import Path
from typing import NamedTuple

import pytest

from pytest_warden.features.replay.record import Record
from pytest_warden.pytest_api import parser
from pytest_warden.runtime import hosted, secrets

# These choose other tests, run for ever, or would overwrite the files of a real run.
WITHOUT_FEATURES = "--warden-without=changed,cluster,event_log,poolwatch,quarantine,shards,watch"
_TURNED_OFF = (
    *("lf", "failedfirst", "newfirst", "stepwise", "stepwise_skip", "stepwise_reset", "cacheclear"),
    *("maxfail", "xmlpath", "htmlpath", "report_log", "usepdb", "trace", "maxprocesses", "splits"),
    *("group", "testmon", "cov_fail_under"),
)
_WITH_SECRET = """
import os
try:
    module.give_hash_secret_to_next_program(bytes.fromhex(sys.argv[2]))
finally:
    os.execv(sys.argv[3], sys.argv[3:])
"""


class Invocation(NamedTuple):
    """What is needed to start pytest."""

    args: list[str]
    folder: Path
    imports_from_folder: bool
    hash_seed: str | None
    hash_secret: str | None
    seeds: dict[str, int | str]
    # What could not be taken over.
    notes: list[str]

    def environ(self) -> dict[str, str]:
        variables = {k: v for k, v in os.environ.items() if k != "PYTHONHASHSEED"}
        return variables | ({"PYTHONHASHSEED": self.hash_seed} if self.hash_seed else {})

    def with_hash_secret(self, command: list[str]) -> list[str]:
        if self.hash_secret and sys.platform == "linux":
            return [*hosted.with_native_module(_WITH_SECRET), self.hash_secret, *command]
        return command


def without_record(args: list[str]) -> Invocation:
    given = os.environ.get("PYTHONHASHSEED", "")
    seed = int(given) if given.isdigit() else int.from_bytes(os.urandom(4), "big") or 1
    seeds: dict[str, int | str] = {"randomly_seed": seed, "random_order_seed": f"default:{seed}"}
    return Invocation(args, Path.cwd(), True, str(seed), None, seeds, [])


def of(record: Record, extra: list[str], has_new_args: bool) -> Invocation:
    header, root = record.header, _find_rootdir(record)
    recorded = [] if has_new_args else header["args"]
    if root != Path(header["rootdir"]) and len(header["rootdir"]) > 1:
        recorded = [arg.replace(header["rootdir"], str(root)) for arg in recorded]
    args, notes = [], []
    for arg in recorded:
        if secrets.MASK not in arg:
            args.append(arg)
            continue
        flag = args.pop() if args and args[-1][:1] == "-" and arg[:1] != "-" else arg
        notes.append(f"{flag.partition('=')[0]} had a secret, and is left out: give it after --")
    folder = root / header["folder"]
    end = args.index("--") if "--" in args else len(args)
    return Invocation(
        args=[*args[:end], *extra, *args[end:]],
        folder=folder.resolve() if folder.is_dir() else root,
        imports_from_folder=header["imports_from_folder"],
        hash_seed=header["hash_seed"],
        hash_secret=header["hash_secret"],
        seeds=header["seeds"],
        notes=notes,
    )


def _find_rootdir(record: Record) -> Path:
    """The nearest folder that has the most of the recorded test files."""
    files = list({attempt.nodeid.partition("::")[0]: None for attempt in record.attempts})[:50]
    here, recorded = Path.cwd(), Path(record.header["rootdir"])
    down = [
        here / Path(*recorded.parts[-count:]) for count in (1, 2) if count < len(recorded.parts)
    ]
    folders = [here, *here.parents, *down, *record.path.parents, recorded]
    return max(folders, key=lambda folder: sum(os.path.exists(folder / file) for file in files))


def turn_off_selection(config: pytest.Config, options: object, kept: list[str]) -> None:
    """Resets the options that stop a run early, choose by the last run, or write a report.

    Those that the arguments in ``kept`` give stay.
    """
    given = parser.names_given(config, kept)
    for name in _TURNED_OFF:
        if getattr(options, name, None) and name not in given:
            setattr(options, name, 0 if name == "maxfail" else None)
