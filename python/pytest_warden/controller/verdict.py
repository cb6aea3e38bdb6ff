"""Remembers a hazard, so that the next run's workers need not wait for it to show again."""

from __future__ import annotations

import contextlib
import json
import os

import pytest


class Verdict:
    """It lapses when the arguments or the culprit's file change, or when a run finds no hazard."""

    def __init__(self, config: pytest.Config) -> None:
        self._file = config.rootpath / ".pytest_warden" / "hazard.json"
        self._args = [os.fspath(arg) for arg in config.invocation_params.args]

    def _record(self, culprit: str) -> dict[str, object]:
        return {"args": self._args, "file": culprit, "changed": os.stat(culprit).st_mtime_ns}

    def recall(self) -> bool:
        try:
            record = json.loads(self._file.read_bytes())
            return bool(record == self._record(record["file"]))
        except (OSError, ValueError, LookupError, TypeError):
            return False

    def remember(self, culprit: str | None) -> None:
        # The history makes the folder. Without it the next run merely starts a little later.
        with contextlib.suppress(OSError):
            if culprit is None:
                self._file.unlink()
            else:
                self._file.write_text(json.dumps(self._record(culprit)), encoding="ascii")
