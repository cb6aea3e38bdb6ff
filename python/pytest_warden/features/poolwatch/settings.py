"""The report's flags and ini keys, read and checked."""

from __future__ import annotations

import dataclasses
from pathlib import Path

from pytest_warden.config import values
from pytest_warden.config.values import first
from pytest_warden.features.poolwatch.request import Request, Target

_SHORTEST_WINDOW = 0.1


@dataclasses.dataclass(frozen=True)
class ReportSettings:
    """Which forms of the report the user asked for, and how to judge the run."""

    summary: bool
    target: Target | None
    shortest_window: float
    json: Path | None
    html: Path | None
    trace: Path | None

    @property
    def need_recording(self) -> bool:
        return self.summary or self.trace is not None

    def request(self, detected: Target) -> Request:
        json, html, trace = (
            str(path) if path else None for path in (self.json, self.html, self.trace)
        )
        return Request(self.target or detected, self.shortest_window, json, html, trace)


def read(given: values.Sources) -> ReportSettings:
    json, html = (
        values.path_from(given.config.rootpath, *given.both(f"--poolwatch-{form}"))
        for form in ("json", "html")
    )
    flag, ini = given.both("--poolwatch-target")
    slots = first(values.POSITIVE, flag, ini)
    source = "pytest_config" if flag[1] is None else "command_line"
    window = first(values.SECONDS, *given.both("--poolwatch-underfill-threshold"))
    switched_on = given.flag("--poolwatch")[1] or first(values.SWITCH, given.ini("poolwatch"))
    return ReportSettings(
        summary=bool(switched_on or json or html),
        target=(slots, source, "explicit") if slots else None,
        shortest_window=_SHORTEST_WINDOW if window is None else window,
        json=json,
        html=html,
        trace=given.own_path("trace"),
    )
