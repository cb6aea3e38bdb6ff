"""The timings file: pytest-split's JSON object of node ids and seconds."""

from __future__ import annotations

import json
import math
from pathlib import Path

import pytest


def read(path: Path) -> dict[str, float]:
    try:
        # Older releases of pytest-split wrote a list of pairs.
        timings = dict(json.loads(path.read_bytes()))
    except OSError as error:
        raise pytest.UsageError(f"--warden-timings: cannot read {path}: {error.strerror}") from None
    except (ValueError, TypeError) as error:
        text = f"--warden-timings: {path} is not a JSON object of test ids and seconds: {error}"
        raise pytest.UsageError(text) from None
    for test, seconds in timings.items():
        is_time = type(seconds) in (int, float) and 0 <= seconds < 1e9 and math.isfinite(seconds)
        if not (is_time and isinstance(test, str)):
            text = f"--warden-timings: in {path}, {test!r} takes seconds, not {seconds!r}"
            raise pytest.UsageError(text)
    return timings


def write(path: Path, timings: dict[str, float]) -> None:
    rounded = {test: round(seconds, 4) for test, seconds in timings.items()}
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f"{path.name}.tmp")
    draft.write_text(json.dumps(rounded, indent=1, sort_keys=True) + "\n", encoding="ascii")
    draft.replace(path)
