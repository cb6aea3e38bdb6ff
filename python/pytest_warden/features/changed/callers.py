"""Whose code has caused an access: the project's, a library's, or pytest's own."""

from __future__ import annotations

import fnmatch
import functools
import re
from collections.abc import Iterable
from types import FrameType, ModuleType
from typing import Literal, NamedTuple

import pytest

from pytest_warden.runtime.code_origin import CodeOrigin, is_runner_file, library_name

Cause = Literal["project", "library", "pytest"]

# These modules of Python's keep nothing of what they read, so a call through them is the caller's.
_HELPERS = {
    *("_collections_abc", "bz2", "codecs", "configparser", "contextlib", "filecmp", "fileinput"),
    *("functools", "genericpath", "glob", "gzip", "importlib", "io", "lzma", "ntpath", "os"),
    *("pathlib", "pkgutil", "posixpath", "runpy", "shutil", "sqlite3", "subprocess", "tarfile"),
    *("tempfile", "unittest", "xml", "zipfile"),
}
_IMPORT_SYSTEM = re.compile(r"<frozen (importlib\._bootstrap|zipimport)|[/\\]assertion[/\\]rewrite")
_METADATA = re.compile(r"importlib[_/\\]metadata")
_PLUGGY = re.compile(r"[/\\]pluggy[/\\]")


def base_name(file: str) -> str:
    return file.replace("\\", "/").rpartition("/")[2]


def _any_of(patterns: Iterable[str]) -> re.Pattern[str]:
    return re.compile("|".join(map(fnmatch.translate, patterns)) or "$^")


class Caller(NamedTuple):
    """The result of a walk up the stack."""

    cause: Cause
    # Whether the project's code has led to the access, other than by importing a library.
    is_for_project: bool


class Callers:
    """Classifies files and stacks. It calls no function that a test may have replaced."""

    def __init__(self, config: pytest.Config) -> None:
        self._origin = CodeOrigin(str(config.rootpath))
        self._plugins = config.pluginmanager
        # As in pytest, a pattern with a folder is for the end of a path, and others are for names.
        patterns = [pattern.replace("\\", "/") for pattern in config.getini("python_files")]
        self._test_name = _any_of(it for it in patterns if "/" not in it)
        self._test_path = _any_of(f"*/{it}" for it in patterns if "/" in it)
        self.kind = functools.cache(self._classify)
        self.is_test_file = functools.cache(self._is_test_file)

    def _classify(self, file: str) -> str:
        """One of project, library, python, helper, import, metadata and hook."""
        if _IMPORT_SYSTEM.search(file):
            return "import"
        if is_runner_file(file):
            return "hook" if _PLUGGY.search(file) else "helper"
        if file.startswith("<") and not file.startswith("<frozen"):
            return "project" if file.startswith("<doctest") else "helper"
        kind = self._origin.kind(file)
        if kind != "project" and _METADATA.search(file):
            return "metadata"
        return "helper" if kind == "python" and library_name(file) in _HELPERS else kind

    def _is_test_file(self, file: str) -> bool:
        """A test module that is taken for other code only makes more tests run."""
        name, path = base_name(file), file.replace("\\", "/")
        # What loads before the session may be a plugin, whose hooks apply to every test.
        if name in ("conftest.py", "__init__.py") or not self._plugins.has_plugin("session"):
            return False
        return bool(self._test_name.match(name) or self._test_path.match(path))

    def is_projects_module(self, module: object) -> bool:
        return (
            issubclass(type(module), ModuleType) and self._origin.module_kind(module) == "project"
        )

    def of(self, frame: FrameType | None) -> Caller | None:
        """``None`` for a search among the installed packages, whose list counts for every test."""
        has_library = has_python = False
        while frame:
            kind = self.kind(frame.f_code.co_filename)
            if kind == "project":
                return Caller("library" if has_library or has_python else "project", True)
            if kind == "metadata":
                return None
            if kind == "hook":
                return Caller("library" if has_library else "pytest", False)
            if kind == "import" and (has_library or has_python):
                break
            has_library |= kind == "library"
            has_python |= kind == "python"
            frame = frame.f_back
        return Caller("library", False)
