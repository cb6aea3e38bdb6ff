"""Collects a test function that nothing can parametrize, without asking for its parameters.

pytest builds a second node and a ``Metafunc`` for each function, and calls a hook with them. If
only pytest implements that hook, it acts only on a mark or on a fixture with parameters.
"""

from __future__ import annotations

import inspect
from typing import Any

import pytest
from _pytest import python

from pytest_warden import _native
from pytest_warden.fastpath.argument_names import is_plain
from pytest_warden.fastpath.patcher import Known, Patcher

KNOWN: Known = {
    "_pytest.python": (
        *("pytest_pycollect_makeitem", "pytest_generate_tests", "FunctionDefinition"),
        *("PyCollector._genfunctions", "PyCollector.istestfunction", "Function.__init__"),
        "Metafunc.__init__",
    ),
    "_pytest.fixtures": ("FixtureManager.pytest_generate_tests", "FixtureManager.getfixtureinfo"),
}


def _has_simple_marks(marks: Any) -> bool:
    """Whether these are valid marks that neither give parameters nor cause a warning."""
    if type(marks) is not list:
        return False
    for mark in marks:
        if type(mark) is not pytest.Mark or mark.name == "parametrize":
            return False
        if mark.name == "usefixtures" and not mark.args:
            return False
    return True


def install(patcher: Patcher) -> None:
    manager = patcher.session._fixturemanager
    generate_tests = patcher.config.hook.pytest_generate_tests

    def owner_of_plain_tests(collector: Any) -> Any:
        """The module or class, if nothing above its functions can give them parameters."""
        if type(collector) not in (pytest.Module, pytest.Class):
            return None
        for hook in generate_tests._hookimpls:
            if hook.plugin is not python and hook.plugin is not manager:
                return None
        node = collector
        while node is not None:
            if node.own_markers and not _has_simple_marks(node.own_markers):
                return None
            if isinstance(node, python.PyCollector) and hasattr(node.obj, "pytest_generate_tests"):
                return None
            node = node.parent
        owner = collector.obj
        # The function that runs must be the one in the class's own dictionary.
        is_class = type(collector) is pytest.Class
        return None if is_class and owner.__getattribute__ is not object.__getattribute__ else owner

    def make_item(collector: Any, name: str, function: Any) -> Any:
        if not is_plain(function) or function.__code__.co_flags & inspect.CO_GENERATOR:
            return NotImplemented
        if not (collector.funcnamefilter(name) and (owner := owner_of_plain_tests(collector))):
            return NotImplemented
        marks = vars(function).get("pytestmark")
        if vars(owner).get(name) is not function or (marks and not _has_simple_marks(marks)):
            return NotImplemented
        # A bound method would lose a positional-only ``self`` once more than pytest's function.
        if function.__code__.co_posonlyargcount or (
            type(collector) is pytest.Class and not function.__code__.co_argcount
        ):
            return NotImplemented
        item = pytest.Function.from_parent(collector, name=name)
        for definitions in item._fixtureinfo.name2fixturedefs.values():
            for definition in definitions:
                if definition.params is not None:
                    return NotImplemented
        return [item]

    patcher.replace_hook(
        python, "pytest_pycollect_makeitem", lambda stock: _native.Shortcut(make_item, stock)
    )
