"""How this pytest was started: as the program itself, or by a launcher that goes on after it."""

from __future__ import annotations

import sys
from pathlib import Path
from types import FrameType

import pytest

from pytest_warden.pytest_api import session as session_api
from pytest_warden.runtime.code_origin import package


def is_pytest_itself(config: pytest.Config) -> bool:
    """Whether pytest is the process's main program.

    False under ``pytest.main()``, ``coverage run``, ``python -m gevent.monkey`` and the like.
    """
    frames: list[FrameType] = []
    frame: FrameType | None = sys._getframe()
    while frame:
        frames.append(frame)
        frame = frame.f_back
    names = [session_api.entry_function_name(frame) for frame in frames]
    mains = [at for at, name in enumerate(names) if name.endswith("main")]
    if not mains or config.invocation_params.plugins:
        return False
    is_nested = names.count(names[mains[0]]) > 1
    callers = [f for f in frames[mains[-1] + 1 :] if package(f) != "runpy"]
    if is_nested or not names[mains[-1]].endswith("console_main") or not callers:
        return False
    is_script = Path(sys.argv[0]).stem in ("pytest", "py.test", "py")
    is_module = callers[0].f_globals.get("__package__") == "pytest"
    # Under a host, such as the MCP server, runtime/hosted.py runs pytest as a module too.
    is_outermost = len(callers) == 1 or callers[1].f_code.co_name == "run_pytest"
    return (is_script or is_module) and is_outermost
