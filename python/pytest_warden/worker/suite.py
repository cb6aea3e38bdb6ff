"""The collected tests, reduced to what the engine schedules by."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import TYPE_CHECKING, Any

import pytest

from pytest_warden import wire
from pytest_warden.private import cache, session
from pytest_warden.worker import dependencies, marks, order, parameters

if TYPE_CHECKING:
    from pytest_warden.worker.session import Worker

# Which tests were moved to the front, by their ids.
PUT_FIRST = pytest.StashKey[Callable[[str], bool]]()


class _Numbering(dict[Any, int]):
    def __missing__(self, key: Hashable) -> int:
        self[key] = number = len(self)
        return number


def definition_name(fixture: pytest.FixtureDef[Any]) -> str:
    return ascii(f"{fixture.argname}@{fixture.func.__module__}.{fixture.func.__name__}")[1:-1]


class Suite:
    """The attributes are those that ``Link.collected`` reads."""

    def __init__(self, worker: Worker, items: list[pytest.Item], dist: str) -> None:
        config = worker.config
        root = str(config.rootpath) if worker.node or worker.input["shard"] else None
        inherited: dict[object, list[pytest.Mark]] = {}
        self.marks = [marks.read(item, inherited) for item in items]
        self._dist = dist
        self._definitions, self._fixtures, self._sets = _Numbering(), _Numbering(), _Numbering()
        self._shapes: dict[object, list[tuple[pytest.FixtureDef[Any], object]]] = {}
        self._spans_files = False
        files, groups, locks = _Numbering(), _Numbering(), _Numbering()
        first = config.stash.get(PUT_FIRST, None) or cache.put_first(config)

        markers = dependencies.Markers(items)
        chosen = [self._group(*pair) for pair in zip(items, self.marks, strict=True)]
        joined = dependencies.join(config, items, markers, chosen)

        self.tests = []
        path, file = None, 0
        for item, marked, group in zip(items, self.marks, joined, strict=True):
            nodeid = item.nodeid
            if item.path is not path:
                path, file = item.path, files[item.path]
            test = (
                wire.relocated(nodeid).encode("utf-8", "surrogatepass"),
                parameters.digest(item, root),
                file,
                self._fixture_set(item),
                None if group is None else groups[group],
                marked.locks and [locks[name] for name in marked.locks],
                marked.serial,
                bool(first and first(nodeid)),
                marked.ignored,
            )
            self.tests.append(test)
        self.definitions = list(self._definitions)
        self.fixtures = [(definition, lasting) for definition, lasting, *_ in self._fixtures]
        self.fixture_sets = list(self._sets)
        if first or order.is_requested(config, set(markers)):
            self.order = "requested"
        elif self._spans_files or order.may_be_relied_on(config, items):
            self.order = "within worker"
        else:
            self.order = "free"

    def _group(self, item: pytest.Item, marked: marks.Marks) -> object:
        if self._dist == "loadfile":
            return item.path
        if self._dist == "loadscope":
            return item.parent
        return None if self._dist == "test" else marked.group

    def _fixture_set(self, item: pytest.Item) -> int:
        info = session.fixture_info(item)
        shape = self._shapes.get(id(info))
        if shape is None:
            shape = [(f, _holder(item, f)) for f in session.wide_fixtures(info)]
            self._shapes[id(info)] = shape
        if not shape:
            return self._sets[()]
        cases = getattr(getattr(item, "callspec", None), "indices", {})
        numbers = []
        for fixture, holder in shape:
            case = cases.get(fixture.argname)
            lasting = fixture.scope == "session" and case is None
            self._spans_files |= fixture.scope in ("session", "package") and not lasting
            definition = self._definitions[definition_name(fixture)]
            numbers.append(self._fixtures[definition, lasting, holder, case])
        return self._sets[tuple(numbers)]


def _holder(item: pytest.Item, fixture: pytest.FixtureDef[Any]) -> object:
    """What one set-up of the fixture serves."""
    if fixture.scope == "class":
        return item.parent
    return item.path if fixture.scope == "module" else None
