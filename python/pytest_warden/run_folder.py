"""The run's private folder, through which a worker's evidence outlives it."""

from __future__ import annotations

from pathlib import Path

INVOCATION = "invocation"


def worker_file(folder: Path, worker: int, kind: str) -> Path:
    """``kind`` is input, stacks, log, stdout, stderr, terminal or coverage."""
    return folder / f"{worker}.{kind}"
