"""Remembers the path of each test file, which pytest builds and looks up again for every test."""

from __future__ import annotations

import os
from pathlib import Path
from types import MethodType
from typing import Any

from _pytest import nodes, python

from pytest_warden import _native
from pytest_warden.fastpath.argument_names import is_plain
from pytest_warden.fastpath.patcher import Known, Patcher

KNOWN: Known = {
    "_pytest._code.code": ("getfslineno", "Code.path", "Code.firstlineno"),
    "_pytest.pathlib": ("absolutepath",),
}


def install(patcher: Patcher) -> None:
    stock = vars(python)["getfslineno"]
    paths: dict[str, Path] = {}
    path_type = type(patcher.config.rootpath)

    def find(value: Any) -> Any:
        function = value.__func__ if type(value) is MethodType else value
        if not is_plain(function):
            return NotImplemented
        code = function.__code__
        if code.co_filename not in paths:
            path = stock(value)[0]
            if not (isinstance(path, Path) and os.fspath(path) == code.co_filename):
                return NotImplemented
            paths[code.co_filename] = path
        return paths[code.co_filename], code.co_firstlineno - 1

    def make_absolute(path: object) -> Any:
        is_known = type(path) is path_type and paths.get(str(path)) is path
        return path if is_known else NotImplemented

    if stock.__module__ == "_pytest._code.code":
        absolute = vars(nodes)["absolutepath"]
        patcher.set(nodes, "absolutepath", _native.Shortcut(make_absolute, absolute))
        patcher.set(python, "getfslineno", _native.Shortcut(find, stock))
