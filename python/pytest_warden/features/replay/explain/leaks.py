"""In a step: listing what the tests before the victim have left changed, and undoing some of it."""

from __future__ import annotations

import contextlib
import logging
from collections.abc import Generator
from pathlib import Path

import pytest

from pytest_warden.features.replay.explain import surroundings
from pytest_warden.features.replay.explain.effects import Effects
from pytest_warden.features.replay.explain.protocol import Leak
from pytest_warden.features.replay.explain.state import ABSENT, Change, Snapshot
from pytest_warden.runtime import secrets
from pytest_warden.runtime.code_origin import CodeOrigin
from pytest_warden.runtime.reprs import Reprs

_LONGEST_VALUE = 200
_MOST_LEAKS = 2000
# The kinds that are seldom the cause go last.
_LAST = ("cache", "import")


class Leaks:
    """Notes the state when it is made. As a plugin, it adds the values of wide fixtures."""

    def __init__(
        self, rootdir: Path, effects: Effects, journal: Path, victims_fixtures: list[str]
    ) -> None:
        self._victims_fixtures = victims_fixtures
        # What those fixtures have set, by name. The victim has that when it runs alone too.
        self._expected: dict[str, object] = {}
        self._surroundings = surroundings.Surroundings(effects, journal)
        self._snapshot = Snapshot(CodeOrigin(str(rootdir)))
        self._snapshot.skip(logging.root.manager)
        self._snapshot.add([("logger", name, it, 2) for name, it in surroundings.loggers().items()])
        self._snapshot.add_modules()

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(
        self, fixturedef: pytest.FixtureDef[object]
    ) -> Generator[None, object, object]:
        if fixturedef.scope == "function" or fixturedef.func.__module__.startswith("_pytest"):
            return (yield)
        is_victims = fixturedef.scope == "session" and fixturedef.argname in self._victims_fixtures
        earlier = {change.name for change in self._changes()} if is_victims else None
        value = yield
        if earlier is not None:
            self._expected |= {c.name: c.after for c in self._changes() if c.name not in earlier}
        self._snapshot.add([("fixture", fixturedef.argname, value, 4)])
        return value

    def _is_leak(self, change: Change) -> bool:
        if change.name not in self._expected:
            return not _is_about_pytests_handlers(change)
        expected = self._expected[change.name]
        try:
            return not (expected is change.after or expected == change.after)
        except Exception:
            return True

    def _changes(self) -> list[Change]:
        changes = [*self._surroundings.changes(), *self._snapshot.changes()]
        leaks = filter(self._is_leak, changes)
        return sorted(leaks, key=lambda change: change.kind in _LAST)[:_MOST_LEAKS]

    def describe(self) -> list[Leak]:
        changes, reprs = self._changes(), Reprs()

        def show(change: Change, value: object) -> str:
            return "absent" if value is ABSENT else reprs.named(change.key, value, _LONGEST_VALUE)

        with reprs.guarded():
            rows = [[c.kind, c.name, show(c, c.before), show(c, c.after)] for c in changes]
        return [Leak(*row) for row in secrets.scrub(rows, reprs.seen_secrets)]

    def undo(self, names: tuple[str, ...]) -> None:
        wanted = set(names)
        for change in self._changes():
            if change.undo and {change.name, secrets.scrub(change.name, ())} & wanted:
                # What cannot be undone is then not found to be the cause.
                with contextlib.suppress(Exception):
                    change.undo()


def _is_about_pytests_handlers(change: Change) -> bool:
    """pytest adds its own handlers to loggers for each phase of a test."""
    if not change.name.endswith(".handlers"):
        return False

    def others(handlers: object) -> list[object]:
        listed = handlers if isinstance(handlers, list) else [handlers]
        return [it for it in listed if not type(it).__module__.startswith("_pytest")]

    return others(change.before) == others(change.after)
