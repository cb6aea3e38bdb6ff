"""Whether a debugger other than warden's own is in charge, as pytest-timeout detects it."""

from __future__ import annotations

import argparse
import sys

from pytest_warden.config.values import SWITCH, Sources, first


def is_under_debugger(given: Sources) -> bool:
    """Whether a debugger started pytest, as an editor's "debug test" does.

    The breakpoints of such a debugger work only in this process.
    """
    return detects_debuggers(given) and is_attached()


def detects_debuggers(given: Sources) -> bool:
    """Whether the user has left debugger detection on."""
    flag, ini = given.both("--timeout-disable-debugger-detection")
    return not (flag[1] or first(SWITCH, ini))


def is_attached() -> bool:
    pydevd, bdb = sys.modules.get("pydevd"), sys.modules.get("bdb")
    tracer = getattr(sys.gettrace(), "__self__", None)
    monitoring = getattr(sys, "monitoring", None)
    return bool(
        (pydevd and pydevd.get_global_debugger())
        or (bdb and isinstance(tracer, bdb.Bdb))
        or (monitoring and monitoring.get_tool(monitoring.DEBUGGER_ID))
    )


def make_room_for_tracer(options: argparse.Namespace) -> None:
    """Turns coverage off before Python 3.12, where it would take the debugger's trace function."""
    if sys.version_info < (3, 12):
        options.cov_source = []
