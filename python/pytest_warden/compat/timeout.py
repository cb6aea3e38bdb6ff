"""pytest-timeout: it keeps its flags and markers, and the engine keeps the time."""

from __future__ import annotations

import sys

import pytest

from pytest_warden.private import hooks

_TIMING = [
    "pytest_runtest_protocol",
    "pytest_runtest_call",
    "pytest_exception_interact",
    "pytest_report_header",
]


class Controller:
    def __init__(self, config: pytest.Config) -> None:
        hooks.remove(config, sys.modules["pytest_timeout"], _TIMING)


Worker = Controller
