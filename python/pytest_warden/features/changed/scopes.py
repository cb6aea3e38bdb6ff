"""In a worker: telling the tracer where each test and each wide fixture begins and ends."""

from __future__ import annotations

import _thread
import contextlib
import functools
import inspect
import sys
from collections.abc import Generator
from pathlib import Path
from types import FrameType

import pytest

from pytest_warden.config import marks
from pytest_warden.features.changed.observer import STARTS_PROCESS, Observer
from pytest_warden.pytest_api import session as session_api

SIGNATURE = pytest.StashKey[int]()

# Taken now, because tests patch these functions.
_current_frames, _count_threads, _get_ident = sys._current_frames, _thread._count, _thread.get_ident

if sys.platform == "win32":

    def _work_of_children() -> int:
        return 0
else:
    from resource import RUSAGE_CHILDREN, getrusage

    def _work_of_children() -> int:
        """Grows with each child process that is waited for, even one that C code has started."""
        return getrusage(RUSAGE_CHILDREN).ru_minflt


def declared_by(item: pytest.Item) -> list[str]:
    """The patterns of the item's ``warden_depends`` markers."""
    if not marks.may_have(item, ("warden_depends",)):
        return []
    patterns: list[str] = []
    for mark in item.iter_markers("warden_depends"):
        if mark.kwargs or not mark.args or not all(isinstance(a, str | Path) for a in mark.args):
            raise pytest.UsageError(
                f"{item.nodeid}: @pytest.mark.warden_depends takes patterns, such as "
                '"data/*.json" or "$LANG"'
            )
        patterns += map(str, mark.args)
    return patterns


class Scopes:
    """The plugin that records the tests."""

    def __init__(self, observer: Observer, log: Path) -> None:
        self._observer, self._tracer, self._log = observer, observer.tracer, log
        self._fixtures: dict[pytest.FixtureDef[object], int] = {}
        # For each thread that runs the project's code: the test in which it first did.
        self._thread_origins: dict[int, int] = {}

    def _flush(self) -> None:
        # What was not written stays for the next attempt.
        with contextlib.suppress(OSError):
            self._tracer.flush(self._log)

    @pytest.hookimpl(trylast=True)
    def pytest_collection_finish(self) -> None:
        self._observer.tracing.check()
        self._flush()

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        tracer, children = self._tracer, _work_of_children()
        scope = tracer.begin_test(item.nodeid, item.stash.get(SIGNATURE, 0), item.path)
        self._add_own_definition(item)
        for pattern in declared_by(item):
            if pattern.startswith("$"):
                tracer.variable(pattern[1:], "project")
            else:
                tracer.pattern(pattern)
        self._add_other_threads(scope)
        try:
            return (yield)
        finally:
            self._add_other_threads(scope)
            if _work_of_children() != children:
                tracer.unobserved(STARTS_PROCESS)
            self._observer.tracing.check()
            tracer.close(scope, True)
            self._flush()

    def _add_own_definition(self, item: pytest.Item) -> None:
        if not isinstance(item, pytest.Function):
            # Such as a doctest, whose code can mention anything.
            self._tracer.access(str(item.path), "read", "project")
            self._tracer.module_object(None, "project")

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_teardown(self, item: pytest.Item) -> None:
        self._add_fixtures(session_api.request_of(item))
        # A skipped test has not run its function, whose decorators may be what skipped it.
        function = getattr(item, "function", None)
        code = getattr(function and inspect.unwrap(function), "__code__", None)
        if code and not self._tracer.running(code):
            self._observer.tracing.follow(code)
            if not self._tracer.running(code):
                self._tracer.access(str(item.path), "read", "project")

    def _add_fixtures(self, request: pytest.FixtureRequest | None) -> None:
        for name, definition in session_api.resolved_fixtures(request).items():
            self._tracer.fixture(name)
            if definition in self._fixtures:
                self._tracer.inherit(self._fixtures[definition])

    def _add_other_threads(self, scope: int) -> None:
        """A thread can serve this test from a loop that began during another."""
        if not _count_threads():
            self._thread_origins.clear()
            return
        frame: FrameType | None
        origins, own = {}, _get_ident()
        for thread, frame in _current_frames().items():
            while frame and thread != own:
                if self._tracer.running(frame.f_code):
                    origins[thread] = self._thread_origins.get(thread, scope)
                frame = frame.f_back
        self._thread_origins = origins
        for origin in origins.values():
            self._tracer.inherit(origin)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_fixture_setup(
        self, fixturedef: pytest.FixtureDef[object], request: pytest.FixtureRequest
    ) -> Generator[None, object, object]:
        __tracebackhide__ = True
        if fixturedef.scope == "function":
            return (yield)
        scope = self._tracer.begin_fixture()
        try:
            return (yield)
        finally:
            self._add_fixtures(request)
            self._fixtures[fixturedef] = scope
            self._add_other_threads(scope)
            self._tracer.close(scope, False)
            # Finalisers run last to first, so this one comes before the fixture's own.
            fixturedef.addfinalizer(functools.partial(self._tracer.reopen, scope))

    def pytest_fixture_post_finalizer(self, fixturedef: pytest.FixtureDef[object]) -> None:
        if fixturedef in self._fixtures:
            self._tracer.close(self._fixtures.pop(fixturedef), True)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_unconfigure(self) -> Generator[None]:
        try:
            return (yield)
        finally:
            self._observer.stop()
            self._flush()
