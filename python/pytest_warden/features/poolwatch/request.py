"""The parameters of a concurrency report."""

from __future__ import annotations

import dataclasses
from datetime import datetime, timezone

# How many tests could run at once, where that figure is from, and how sure it is.
Target = tuple[int | None, str, str]


@dataclasses.dataclass(frozen=True)
class Request:
    """What to write, and facts about the run. ``Recording.report`` reads these attributes."""

    target: Target
    shortest_window: float
    json: str | None
    html: str | None
    trace: str | None
    exit_status: int = 0
    controller_cpu: float = 0.0

    @property
    def generated_at(self) -> str:
        return datetime.now(timezone.utc).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
