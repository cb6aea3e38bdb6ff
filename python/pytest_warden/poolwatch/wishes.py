"""The report's flags and ini keys, read and checked."""

from __future__ import annotations

import argparse
import dataclasses
from pathlib import Path

import pytest

from pytest_warden import values
from pytest_warden.poolwatch.request import Request, Target
from pytest_warden.values import first

_SHORTEST_WINDOW = 0.1


@dataclasses.dataclass(frozen=True)
class Wishes:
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
        files = (path and str(path) for path in (self.json, self.html, self.trace))
        return Request(self.target or detected, self.shortest_window, *files)  # type: ignore[arg-type]


def read(config: pytest.Config, options: argparse.Namespace) -> Wishes:
    given = values.Sources(config, options)
    json, html = (
        values.path_from(config.rootpath, *given.both(f"--poolwatch-{form}"))
        for form in ("json", "html")
    )
    flag, ini = given.both("--poolwatch-target")
    slots = first(values.POSITIVE, flag, ini)
    source = "pytest_config" if flag[1] is None else "command_line"
    window = first(values.SECONDS, *given.both("--poolwatch-underfill-threshold"))
    switched_on = given.flag("--poolwatch")[1] or first(values.SWITCH, given.ini("poolwatch"))
    return Wishes(
        summary=bool(switched_on or json or html),
        target=(slots, source, "explicit") if slots else None,
        shortest_window=_SHORTEST_WINDOW if window is None else window,
        json=json,
        html=html,
        trace=given.own_path("trace"),
    )
