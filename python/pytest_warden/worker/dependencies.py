"""Which tests depend on each other, and so must run on one worker.

The plugins that express this keep their results in the process, so a test whose dependency ran
elsewhere is skipped or fails. Each rule here may join more tests than it must, but never fewer.
"""

from __future__ import annotations

import inspect
import sys
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from types import CodeType, ModuleType

import pytest

from pytest_warden.pytest_api import session

# Positions of tests that belong together.
Related = Iterable[int]

_WIDE_SCOPES = {"session", "package"}


class Markers(dict[str, dict[int, list[pytest.Mark]]]):
    """For each marker's name, the positions of the tests that have it, with their marks."""

    _READ = frozenset(("dependency", "depends", "incremental", "order", "run"))

    def __init__(self, items: Sequence[pytest.Item]) -> None:
        inherited: dict[int, list[pytest.Mark]] = {}
        for position, item in enumerate(items):
            above = inherited.get(id(item.parent))
            if above is None:
                marks = item.parent.iter_markers() if item.parent else ()
                above = inherited[id(item.parent)] = [m for m in marks if m.name in self._READ]
            for mark in item.own_markers + above:
                if mark.name in self._READ:
                    self.setdefault(mark.name, {}).setdefault(position, []).append(mark)


def join(
    config: pytest.Config, items: Sequence[pytest.Item], markers: Markers, chosen: Sequence[object]
) -> Sequence[object]:
    """Each test's group or ``None``: the user's ``chosen`` groups, merged through dependencies."""
    related = [
        *_pytest_dependency(config, items, markers.get("dependency", {})),
        *_pytest_depends(items, markers.get("depends", {})),
        *_pytest_order(items, markers.get("order", {})),
        *_pytest_steps(items),
        *_by_key((items[at].parent, at) for at in markers.get("incremental", {})),
    ]
    if not related:
        return chosen
    related.extend(_by_key((group, at) for at, group in enumerate(chosen) if group is not None))
    parents: dict[int, int] = {}

    def root(position: int) -> int:
        while (parent := parents.setdefault(position, position)) != position:
            parents[position] = parents[parent]
            position = parent
        return position

    for positions in related:
        first = None
        for position in positions:
            first = root(position) if first is None else first
            parents[root(position)] = first
    return [root(at) if at in parents else None for at in range(len(items))]


def _by_key(pairs: Iterable[tuple[Hashable, int]]) -> list[list[int]]:
    return list(_index(pairs).values())


def _index(pairs: Iterable[tuple[Hashable, int]]) -> dict[Hashable, list[int]]:
    index = defaultdict(list)
    for key, position in pairs:
        index[key].append(position)
    return dict(index)


def _as_list(names: object) -> list[str]:
    return [str(n) for n in names] if isinstance(names, list | tuple | set) else [str(names)]


def _pytest_dependency(
    config: pytest.Config, items: Sequence[pytest.Item], marked: dict[int, list[pytest.Mark]]
) -> Iterator[Related]:
    """The tests that pytest-dependency relates.

    A module with a dependency stays whole. A dependency with a wider scope also joins the modules
    of its targets.
    """
    plugin = sys.modules.get("pytest_dependency")
    if plugin is None or not config.pluginmanager.is_registered(plugin):
        return
    recorded = range(len(items)) if config.getini("automark_dependency") else marked
    if not recorded:
        return
    modules = _index((item.path, at) for at, item in enumerate(items))
    names = {at: marks[0].kwargs.get("name") for at, marks in marked.items()}
    named = _index((str(names.get(at) or items[at].nodeid), at) for at in recorded)
    whole = {items[at].path for at in marked}
    for at, (closest, *_) in marked.items():
        if closest.kwargs.get("scope") in _WIDE_SCOPES:
            for name in _as_list(closest.kwargs.get("depends") or ()):
                whole.update(items[target].path for target in named.get(name, ()))
                yield [at, *named.get(name, ())]
    # The targets of a call of ``depends()`` are not known until the test runs.
    calls = _DependsCalls(plugin)
    reach = {at: scopes for at, item in enumerate(items) if (scopes := calls.scopes(item))}
    whole.update(items[at].path for at in reach)
    if wide := [at for at, scopes in reach.items() if scopes & _WIDE_SCOPES]:
        whole.update(items[at].path for at in recorded)
        yield [*wide, *recorded]
    yield from (modules[path] for path in whole)


class _DependsCalls:
    """Finds calls of ``pytest_dependency.depends`` in tests, their fixtures and their helpers."""

    def __init__(self, plugin: ModuleType) -> None:
        self._plugin = plugin
        self._known: dict[int, set[str]] = {}

    def scopes(self, item: pytest.Item) -> set[str]:
        """The scopes in which the test may look for a dependency. Empty if it never does."""
        info = session.fixture_info(item)
        if info is None:
            return set()
        if id(info) not in self._known:
            fixtures = session.fixture_functions(info)
            self._known[id(info)] = self._search([getattr(item, "function", None), *fixtures])
        return self._known[id(info)]

    def _search(self, pending: list[object]) -> set[str]:
        texts: set[str] = set()
        seen = set()
        is_called = False
        while pending:
            function = pending.pop()
            function = function.__func__ if inspect.ismethod(function) else function
            if not inspect.isfunction(function) or function in seen:
                continue
            seen.add(function)
            pending.append(vars(function).get("__wrapped__"))
            if function.__globals__.get("__name__", "").startswith("_pytest."):
                continue
            codes = list(_nested(function.__code__))
            names = {name for code in codes for name in code.co_names}
            values = [function.__globals__.get(name) for name in names]
            texts.update(c for code in codes for c in code.co_consts if isinstance(c, str))
            texts.update(value for value in values if type(value) is str)
            is_called |= any(value is self._plugin.depends for value in values)
            is_called |= "depends" in names and (
                "pytest_dependency" in names or any(value is self._plugin for value in values)
            )
            pending.extend(value for value in values if value is not self._plugin.depends)
        return {"module", *(texts & _WIDE_SCOPES)} if is_called else set()


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _enclosing_ids(nodeid: str) -> set[str]:
    """The id itself, and those of the test's function, classes and file."""
    path, _, rest = nodeid.partition("::")
    parts = [path, *rest.partition("[")[0].split("::")]
    return {nodeid, *("::".join(parts[: length + 1]) for length in range(len(parts)))}


def _pytest_depends(
    items: Sequence[pytest.Item], marked: dict[int, list[pytest.Mark]]
) -> Iterator[Related]:
    """The tests that pytest-depends relates.

    ``on`` has custom names, and ids that are whole or relative to the class or the file.
    """
    if not marked:
        return

    def given(at: int, keyword: str) -> list[str]:
        return [n for mark in marked.get(at, ()) for n in _as_list(mark.kwargs.get(keyword, ()))]

    named = _index(
        (name, at)
        for at, item in enumerate(items)
        for name in (*_enclosing_ids(item.nodeid), *given(at, "name"))
    )
    wanted = []
    for at in marked:
        prefixes = ["", *(f"{nodeid}::" for nodeid in _enclosing_ids(items[at].nodeid))]
        wanted += [(prefix + name, at) for name in given(at, "on") for prefix in prefixes]
    yield from _with_targets(wanted, named)


def _pytest_order(
    items: Sequence[pytest.Item], marked: dict[int, list[pytest.Mark]]
) -> Iterator[Related]:
    """The tests that pytest-order relates.

    A label of ``before`` or ``after`` is a test id without the prefix that it shares with the
    marked test's id.
    """
    labels = [
        (label, items[at].nodeid, at)
        for at, marks in marked.items()
        for mark in marks
        for keyword in ("before", "after")
        for label in _as_list(mark.kwargs.get(keyword) or ())
    ]
    if not labels:
        return
    named = _index((name, at) for at, i in enumerate(items) for name in _enclosing_ids(i.nodeid))
    wanted = (
        (name, at)
        for label, nodeid, at in labels
        for length in range(len(nodeid))
        if (name := nodeid[:length] + label) in named
    )
    yield from _with_targets(wanted, named)


def _with_targets(
    wanted: Iterable[tuple[str, int]], named: dict[Hashable, list[int]]
) -> list[Related]:
    """For each name, the tests that refer to it together with the tests that have it."""
    return [tests + named[name] for name, tests in _index(wanted).items() if name in named]


def _pytest_steps(items: Sequence[pytest.Item]) -> Sequence[Related]:
    """The tests that pytest-steps relates: all the parameter cases of a function with steps."""
    if "pytest_steps" not in sys.modules:
        return []
    cases = _index(
        ((item.parent, item.originalname), at)
        for at, item in enumerate(items)
        if isinstance(item, pytest.Function) and hasattr(item, "callspec")
    )
    # pytest-steps leaves no marker, only this attribute, which other decorators may set too.
    return [found for found in cases.values() if _has_place_as(items[found[0]])]


def _has_place_as(item: pytest.Item) -> bool:
    return hasattr(getattr(item, "function", None), "place_as")
