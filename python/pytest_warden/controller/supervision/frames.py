"""Reading a thread's stack: which calls into conftests and plugins are in progress."""

from __future__ import annotations

import os
import sys
import traceback
from types import CodeType, FrameType

from pytest_warden.runtime.code_origin import RUNNER

_DEBUGGERS = ("bdb", "pdb", "pydevd", "_pydevd_bundle")
_HOOK_GUARDS = f"{__name__.rpartition('.')[0]}.hook_guards"


def _module(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__", ""))


def _package(frame: FrameType) -> str:
    return _module(frame).partition(".")[0]


def is_conftest(code: CodeType) -> bool:
    return os.path.basename(code.co_filename) == "conftest.py"


def is_foreign(module: str, code: CodeType) -> bool:
    """Whether code belongs to neither Python, pytest nor pytest-warden."""
    package = module.partition(".")[0]
    return is_conftest(code) or not (package in RUNNER or package in sys.stdlib_module_names)


def stack_of(frame: FrameType | None) -> list[FrameType]:
    """The frame and its callers, innermost first."""
    stack = []
    while frame:
        stack.append(frame)
        frame = frame.f_back
    return stack


def foreign_calls(stack: list[FrameType]) -> list[FrameType]:
    """The frames at which pytest has called a conftest or plugin, innermost first.

    A plugin that has called back into pytest-warden is left out, because it only waits for the run.
    """
    calls = []
    outermost_foreign = None
    for frame in stack:
        module = _module(frame)
        if is_foreign(module, frame.f_code):
            outermost_foreign = frame
        elif _package(frame) in RUNNER:
            if outermost_foreign:
                calls.append(outermost_foreign)
                outermost_foreign = None
            is_ours = _package(frame) == "pytest_warden" and module != _HOOK_GUARDS
            # The frames above pytest's main() belong to the calling program.
            if is_ours or (module == "_pytest.config" and frame.f_code.co_name.endswith("main")):
                break
    return calls


def is_in_debugger(stack: list[FrameType]) -> bool:
    """Whether a debugger has stopped the code. One that only launched pytest does not count."""
    for frame in stack:
        if _package(frame) in _DEBUGGERS:
            return True
        if _package(frame) == "pluggy":
            break
    return False


def is_writing_to_terminal(stack: list[FrameType]) -> bool:
    return bool(stack) and _module(stack[0]) == "_pytest._io.terminalwriter"


def format_stack(stack: list[FrameType], outermost: FrameType | None = None) -> str:
    """As in a traceback, from ``outermost`` or else from the innermost of pytest's frames."""
    if outermost:
        stack = stack[: stack.index(outermost) + 1]
    else:
        runner = (at for at, frame in enumerate(stack) if _package(frame) in RUNNER)
        stack = stack[: next(runner, len(stack)) or 1]
    summary = traceback.StackSummary.extract((frame, frame.f_lineno) for frame in reversed(stack))
    return "".join(summary.format()).rstrip()


def current_thread_id() -> int:
    """The key in ``sys._current_frames()``. Under gevent, ``get_ident`` names a greenlet."""
    for ident, frame in sys._current_frames().items():
        if frame is sys._getframe():
            return ident
    raise AssertionError("the running thread has no frame")
