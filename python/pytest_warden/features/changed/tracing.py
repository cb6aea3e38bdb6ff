"""Telling the native tracer of the code that runs: by ``sys.monitoring``, or else by a profiler."""

from __future__ import annotations

import contextlib
import functools
import inspect
import sys
import threading
from collections.abc import Callable
from types import CodeType, FrameType
from typing import Any

from pytest_warden import _native
from pytest_warden.features.changed import generated_code
from pytest_warden.features.changed.callers import Callers, base_name
from pytest_warden.features.changed.module_lookups import ModuleLookups
from pytest_warden.features.changed.settings import Folders

_monitoring: Any = getattr(sys, "monitoring", None)
# Debuggers, coverage, profilers and optimisers have the other ids.
_TOOL_IDS = (4, 3)
_TOOL_NAME = "pytest-warden"
_RESUMABLE = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
# A profiler does not see a built-in function's arguments, and passes this for them.
UNKNOWN_ARGUMENT = _monitoring.DISABLE if _monitoring else object()

# Taken now, because tests patch these functions.
_getframe, _getprofile, _setprofile = sys._getframe, sys.getprofile, sys.setprofile


def _looks_up_by_name(code: CodeType) -> bool:
    """Whether the function seems to find a module by its name, and to take something from it."""
    names = code.co_names
    return "__import__" in names or ("modules" in names and "getattr" in names)


class Tracing:
    """Owns the tracer, and decides which code objects it follows."""

    def __init__(
        self,
        folders: Folders,
        callers: Callers,
        builtins: dict[str, object],
        on_builtin: Callable[[object, object], None],
    ) -> None:
        self._callers, self._builtin_names = callers, frozenset(builtins)
        watched = list(builtins.values())
        self.tracer = _native.Tracer(
            folders,
            self._describe,
            self._report_returns,
            callers.kind,
            watched,
            on_builtin,
            UNKNOWN_ARGUMENT,
        )
        self.lookups = ModuleLookups(self.tracer, callers)
        self._tool: int | None = None
        self._events = 0
        # pytest's cached bytecode keeps the path at which it was compiled.
        self._real_files: dict[str, str] = {}

    def start(self) -> None:
        tracer = self.tracer
        if _monitoring:
            self._tool = next((it for it in _TOOL_IDS if _monitoring.get_tool(it) is None), None)
        if self._tool is not None:
            events = _monitoring.events
            _monitoring.use_tool_id(self._tool, _TOOL_NAME)
            for callback, its_events in (
                (tracer.on_start, [events.PY_START]),
                (tracer.on_resume, [events.PY_RESUME, events.PY_THROW]),
                (tracer.on_leave, [events.PY_RETURN, events.PY_YIELD, events.PY_UNWIND]),
                (tracer.on_call, [events.CALL]),
            ):
                for event in its_events:
                    _monitoring.register_callback(self._tool, event, callback)
            self._events = events.PY_START | events.PY_THROW | events.PY_UNWIND
            _monitoring.set_events(self._tool, self._events)
        elif _monitoring or _getprofile():
            tracer.unobserved("another tool is in the place of warden's tracer")
        else:
            import ctypes

            prototype = ctypes.PYFUNCTYPE(None, ctypes.c_void_p, ctypes.py_object)
            set_profile = prototype(("PyEval_SetProfile", ctypes.pythonapi))
            self._install = functools.partial(set_profile, tracer.profile_function(), tracer)
            threading.setprofile(self._start_in_thread)
            self._install()

    def _start_in_thread(self, frame: FrameType, event: str, argument: object) -> None:
        self._install()
        self.tracer(frame, event, argument)

    def check(self) -> None:
        """Notes if the tracer has been turned off, and turns it on again."""
        if self._has_tool():
            if _monitoring.get_events(self._tool) == self._events:
                return
            _monitoring.set_events(self._tool, self._events)
        elif _getprofile() is self.tracer and threading.getprofile() == self._start_in_thread:
            return
        elif not (_monitoring or _getprofile()):
            self.start()
        self.tracer.unobserved("warden's tracer was turned off")

    def _has_tool(self) -> bool:
        return self._tool is not None and _monitoring.get_tool(self._tool) == _TOOL_NAME

    def stop(self) -> None:
        if self._has_tool():
            _monitoring.set_events(self._tool, 0)
            _monitoring.free_tool_id(self._tool)
        elif _getprofile() is self.tracer:
            threading.setprofile(None)
            _setprofile(None)
        self._tool = None

    def follow_with(self, function: Any, handler: Callable[[], None]) -> None:
        """Calls the handler whenever the function starts."""
        with contextlib.suppress(AttributeError):
            self.tracer.follow_with(function.__code__, handler)

    def _describe(self, code: CodeType) -> None:
        """Called when a code object starts for the first time."""
        file = code.co_filename
        if code.co_name != "<module>" or file.startswith("<"):
            self.follow(code)
            is_from_text = code.co_name == "<module>" and not file.startswith("<frozen")
            if is_from_text and generated_code.imported_packages(code):
                self.tracer.follow_with(code, self.lookups.on_generated_code)
            return
        real = _getframe(1).f_globals.get("__file__")
        if type(real) is str and real != file and base_name(real) == base_name(file):
            self._real_files[file] = file = real
        is_projects = self._callers.kind(file) == "project"
        is_tests = self._callers.is_test_file(file) if is_projects else None
        self.tracer.follow_module(code, file, is_tests, self.lookups.on_generated_code)
        self._ask_for_events(code, has_extent=True, is_resumable=False)

    def follow(self, code: CodeType, is_cached: bool = False) -> None:
        """``is_cached`` says that the function's results can reach any test."""
        file = self._real_files.get(code.co_filename, code.co_filename)
        kind = self._callers.kind(file)
        has_extent = is_resumable = False
        if kind == "project" and not file.startswith("<"):
            is_tests, is_resumable = (
                self._callers.is_test_file(file),
                code.co_flags & _RESUMABLE > 0,
            )
            has_extent = self.tracer.follow_function(code, file, is_tests, is_resumable, is_cached)
        elif code.co_name == "__init__" and (kind == "library" or file.startswith("<")):
            # The project's classes may have theirs from a base class, or from dataclasses.
            self.tracer.follow_constructor(code)
        elif kind != "import" and _looks_up_by_name(code):
            self.tracer.follow_with(code, self.lookups.on_lookup_by_name)
        if kind != "import":
            self._ask_for_events(code, has_extent, is_resumable)

    def _report_returns(self, code: CodeType) -> None:
        self._ask_for_events(code, has_extent=True, is_resumable=code.co_flags & _RESUMABLE > 0)

    def _ask_for_events(self, code: CodeType, has_extent: bool, is_resumable: bool) -> None:
        may_call_builtin = not self._builtin_names.isdisjoint(code.co_names)
        if self._tool is not None and (has_extent or is_resumable or may_call_builtin):
            events = _monitoring.events
            wanted = (events.PY_RETURN | events.PY_YIELD) * has_extent
            wanted |= events.PY_RESUME * is_resumable | events.CALL * may_call_builtin
            _monitoring.set_local_events(self._tool, code, wanted)
