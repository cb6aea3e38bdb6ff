"""The collected tests, reduced to what the engine schedules by."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from typing import Any

import pytest

from pytest_warden.config import marks
from pytest_warden.protocol import wire
from pytest_warden.protocol.engine import CollectedSuite, CollectedTest, Demands
from pytest_warden.pytest_api import cache, session
from pytest_warden.worker import dependencies, order, parameters

# Which tests were moved to the front, by their ids.
PUT_FIRST = pytest.StashKey[Callable[[str], bool]]()
# The slot in which each test must run, if a feature has decided that.
PINNED = pytest.StashKey[dict[pytest.Item, int]]()
DEMANDS = pytest.StashKey[Demands]()


class _Numbering(dict[Any, int]):
    """Gives each new key the next number."""

    def __missing__(self, key: Hashable) -> int:
        self[key] = number = len(self)
        return number


def definition_name(fixture: pytest.FixtureDef[object]) -> str:
    """A name for the fixture's definition that is the same in every process."""
    return ascii(f"{fixture.argname}@{fixture.func.__module__}.{fixture.func.__name__}")[1:-1]


def describe(
    config: pytest.Config, items: list[pytest.Item], dist: str, is_portable: bool
) -> CollectedSuite:
    """Describes the tests. With ``is_portable``, digests can be compared between machines."""
    return _SuiteBuilder(dist).build(config, items, str(config.rootpath) if is_portable else None)


class _SuiteBuilder:
    """Numbers the files, groups, locks and fixtures of a list of tests."""

    def __init__(self, dist: str) -> None:
        self._dist = dist
        self._definitions, self._fixtures, self._sets = _Numbering(), _Numbering(), _Numbering()
        self._wide_fixtures: dict[object, list[tuple[pytest.FixtureDef[object], object]]] = {}
        self._spans_files = False

    def build(
        self, config: pytest.Config, items: list[pytest.Item], root: str | None
    ) -> CollectedSuite:
        inherited: dict[object, list[pytest.Mark]] = {}
        all_marks = [marks.read(item, inherited) for item in items]
        files, groups, resources = _Numbering(), _Numbering(), _Numbering()
        first = config.stash.get(PUT_FIRST, None) or cache.put_first(config)
        markers = dependencies.Markers(items)
        chosen = [self._group(*pair) for pair in zip(items, all_marks, strict=True)]
        joined = dependencies.join(config, items, markers, chosen)

        pinned = config.stash.get(PINNED, {})
        capacities, amounts, cores = config.stash.get(DEMANDS, Demands({}, {}, {}))
        tests = []
        path = None
        file = 0
        for item, marked, group in zip(items, all_marks, joined, strict=True):
            nodeid = item.nodeid
            if item.path is not path:
                path = item.path
                file = files[path]
            locks: Sequence[int] = ()
            needs: Sequence[tuple[int, int]] = ()
            if marked.locks or amounts:
                locks = [resources[name] for name in marked.locks if name not in capacities]
                # A lock on a counted resource takes all of it, so that its holders never overlap.
                whole = {name: capacities[name] for name in marked.locks if name in capacities}
                needs = [(resources[k], v) for k, v in (amounts.get(item, {}) | whole).items()]
            test = CollectedTest(
                id=wire.relocated(nodeid).encode("utf-8", "surrogatepass"),
                values=parameters.digest(item, root),
                file=file,
                fixture_set=self._fixture_set(item),
                group=None if group is None else groups[group],
                locks=locks,
                serial=marked.serial,
                placed=bool(first and first(nodeid)),
                ignored=marked.ignored,
                slot=pinned.get(item) if pinned else None,
                needs=needs,
                cores=cores.get(item) if cores else None,
            )
            tests.append(test)

        fixtures = [(number, is_session) for number, is_session, *_ in self._fixtures]
        named = [(_printable(name), capacities.get(name, 1)) for name in resources]
        suite = CollectedSuite(
            tests, list(self._definitions), fixtures, list(self._sets), "free", named
        )
        if first or order.is_requested(config, set(markers)):
            return suite._replace(order="requested")
        if self._spans_files or order.may_be_relied_on(config, items):
            return suite._replace(order="within worker")
        return suite

    def _group(self, item: pytest.Item, marked: marks.Marks) -> object:
        if self._dist == "loadfile":
            return item.path
        if self._dist == "loadscope":
            return item.parent
        return None if self._dist == "test" else marked.group

    def _fixture_set(self, item: pytest.Item) -> int:
        """The number of the set of wide fixture set-ups that the item needs."""
        info = session.fixture_info(item)
        wide = self._wide_fixtures.get(id(info))
        if wide is None:
            wide = [(f, _scope_owner(item, f)) for f in session.wide_fixtures(info)]
            self._wide_fixtures[id(info)] = wide
        if not wide:
            return self._sets[()]
        cases = getattr(getattr(item, "callspec", None), "indices", {})
        numbers = []
        for fixture, owner in wide:
            case = cases.get(fixture.argname)
            session_scoped = fixture.scope == "session" and case is None
            self._spans_files |= fixture.scope in ("session", "package") and not session_scoped
            definition = self._definitions[definition_name(fixture)]
            numbers.append(self._fixtures[definition, session_scoped, owner, case])
        return self._sets[tuple(numbers)]


def _scope_owner(item: pytest.Item, fixture: pytest.FixtureDef[object]) -> object:
    """The class or file that shares one set-up of the fixture, or ``None`` for wider scopes."""
    if fixture.scope == "class":
        return item.parent
    return item.path if fixture.scope == "module" else None


def _printable(name: str) -> str:
    """A resource's name is shown in the terminal."""
    return name if name.isprintable() else ascii(name)
