"""What the host asks of one run."""

from __future__ import annotations

import functools
import os
from pathlib import Path
from typing import Any

VARIABLE = "PYTEST_WARDEN_ORDER"


@functools.cache
def _read(path: str) -> dict[str, Any]:
    import json

    order: dict[str, Any] = json.loads(Path(path).read_bytes())
    return order | {"folder": os.path.dirname(path)}


def current() -> dict[str, Any] | None:
    """``None`` unless a host started this run."""
    path = os.environ.get(VARIABLE)
    return _read(path) if path else None
