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

    def __init__(self, rootdir: Path, effects: Effects, journal: Path) -> None:
        self._surroundings = surroundings.Surroundings(effects, journal)
        self._snapshot = Snapshot(CodeOrigin(str(rootdir)))
        self._snapshot.skip(logging.root.manager)
        self._snapshot.add([("logger", name, it, 2) for name, it in surroundings.loggers().items()])
        self._snapshot.add_modules()

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(
        self, fixturedef: pytest.FixtureDef[object]
    ) -> Generator[None, object, object]:
        value = yield
        if fixturedef.scope != "function" and not fixturedef.func.__module__.startswith("_pytest"):
            self._snapshot.add([("fixture", fixturedef.argname, value, 4)])
        return value

    def _changes(self) -> list[Change]:
        changes = [*self._surroundings.changes(), *self._snapshot.changes()]
        return sorted(changes, key=lambda change: change.kind in _LAST)[:_MOST_LEAKS]

    def describe(self) -> list[Leak]:
        reprs = Reprs()

        def show(change: Change, value: object) -> str:
            return "absent" if value is ABSENT else reprs.named(change.key, value, _LONGEST_VALUE)

        with reprs.guarded():
            rows = [[c.kind, c.name, show(c, c.before), show(c, c.after)] for c in self._changes()]
        return [Leak(*row) for row in secrets.scrub(rows, reprs.seen_secrets)]

    def undo(self, names: tuple[str, ...]) -> None:
        wanted = set(names)
        for change in self._changes():
            if change.undo and {change.name, secrets.scrub(change.name, ())} & wanted:
                # What cannot be undone is then not found to be the cause.
                with contextlib.suppress(Exception):
                    change.undo()
