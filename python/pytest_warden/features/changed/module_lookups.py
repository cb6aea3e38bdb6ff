"""Observing the modules that code reaches in other ways than by an import in a source file."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterable
from types import FrameType
from typing import Any

from pytest_warden import _native
from pytest_warden.features.changed import generated_code
from pytest_warden.features.changed.callers import Callers

_DOTTED_PATH = re.compile(r"[\w.:]{1,200}")

# Taken now, because tests patch it.
_getframe = sys._getframe


class ModuleLookups:
    """Its handlers are called as a function starts, and read that function's frame."""

    def __init__(self, tracer: _native.Tracer, callers: Callers) -> None:
        self._tracer, self._callers = tracer, callers

    def on_module_lookup(self) -> None:
        given = _getframe(1).f_locals
        folder, name = given["self"].path, given["fullname"].rpartition(".")[2]
        if self._callers.kind(f"{folder}/{name}.py") == "project":
            self._tracer.module_lookup(folder, name)

    def _reach_modules(self, names: Iterable[str], frame: FrameType) -> None:
        caller = self._callers.of(frame)
        cause = caller.cause if caller else "library"
        # pytest reaches tests, fixtures and hooks in ways that are recorded by themselves. But in a
        # test, pytest is also what calls a decorator such as mock.patch.
        if cause != "pytest" or self._tracer.is_in_test():
            cause = "project" if cause == "pytest" else cause
            for name in names:
                self._tracer.module_object(name.rpartition(".")[2], cause)

    def on_import_by_name(self) -> None:
        frame = _getframe(1)
        if type(name := frame.f_locals["name"]) is str:
            self._reach_modules([name], frame)

    def on_unpickling(self, _event: str, args: tuple[Any, ...], frame: FrameType) -> None:
        self._reach_modules([args[0]], frame)

    def on_lookup_by_name(self) -> None:
        """An argument may be a path such as ``package.module.Class``."""
        frame = _getframe(1)
        for text in [it for it in frame.f_locals.values() if type(it) is str]:
            path = _DOTTED_PATH.fullmatch(text) and text.replace(":", ".")
            while path and path not in sys.modules:
                path = path.rpartition(".")[0]
            if path and self._callers.is_projects_module(sys.modules[path]):
                self._reach_modules([path], frame)

    def _may_be_projects(self, package: str) -> bool:
        if package in sys.modules:
            return self._callers.is_projects_module(sys.modules[package])
        return package not in sys.stdlib_module_names

    def on_generated_code(self) -> None:
        """No outline says what such code takes from the modules that it imports."""
        frame = _getframe(1)
        if any(map(self._may_be_projects, generated_code.imported_packages(frame.f_code))):
            self._reach_modules(generated_code.words(frame.f_code), frame)
            # Later code with the same globals, as a doctest's next example, imports nothing.
            if self._tracer.is_in_test():
                self._tracer.module_object(None, "project")
