"""Choosing the tests to run, once they are collected."""

from __future__ import annotations

import fnmatch
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import pytest

from pytest_warden.features.changed import scopes
from pytest_warden.features.changed.observer import Observer
from pytest_warden.protocol.codec import message
from pytest_warden.pytest_api import hooks
from pytest_warden.worker import order, suite

_HOOK = "pytest_collection_modifyitems"


@message("changed plan")
class Plan(NamedTuple):
    """From the controller: what the record says, as ``warden_changed::Plan`` encodes it."""

    encoded: bytes
    # Whether no file need be collected.
    is_idle: bool
    # Whether the unaffected tests run too.
    runs_all: bool


@message("changed choice")
class Choice(NamedTuple):
    """To the controller: which tests are affected."""

    # By test id.
    reasons: dict[str, str]
    unaffected: int
    # Of those, how many are in files that were not collected.
    uncollected: int
    # What the unaffected tests took when they passed.
    seconds: float
    # The affected tests that a decorator of unittest's skips, on the method or on its class.
    skipped_by_unittest: list[str]


def _describe_mark(mark: pytest.Mark) -> str:
    """A condition may come from something that is not recorded, such as a service or a device."""
    if mark.name not in ("skipif", "xfail"):
        return mark.name
    conditions = [*mark.args, mark.kwargs.get("condition")]
    try:
        return f"{mark.name}{list(map(bool, conditions))}"
    except Exception:
        # pytest reports that when it runs the test.
        return mark.name


def _is_skipped_by_unittest(item: pytest.Item) -> bool:
    owners = (getattr(item, name, None) for name in ("function", "cls"))
    return any(getattr(owner, "__unittest_skip__", None) is True for owner in owners)


class Chooser:
    """Leaves out the files and tests that no change has affected."""

    def __init__(
        self,
        observer: Observer,
        plan: Plan,
        always: list[str],
        dist: str,
        options: str,
        announce: Callable[[Choice], None],
    ) -> None:
        self._observer, self._tracer = observer, observer.tracer
        self._plan, self._always = plan, always
        self._dist, self._options, self._announce = dist, options, announce
        self._tracer.set_plan(plan.encoded)
        # The times of the tests in the files that were left out.
        self._left_out: dict[Path, list[float]] = {}
        self._collected = 0
        self._has_errors = False
        self._affected: set[str] = set()

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection(self, session: pytest.Session) -> None:
        # Such a hook may not expect an empty list.
        for hook in hooks.foreign(session.config, _HOOK) if self._plan.is_idle else ():
            hooks.remove(session.config, hook.plugin, [_HOOK])

    @pytest.hookimpl(tryfirst=True)
    def pytest_make_collect_report(
        self, collector: pytest.Collector
    ) -> pytest.CollectReport | None:
        times = (
            self._tracer.left_out(collector.path) if isinstance(collector, pytest.File) else None
        )
        if times is None:
            return None
        self._left_out[collector.path] = times
        return pytest.CollectReport(collector.nodeid, "passed", None, [])

    def pytest_itemcollected(self) -> None:
        self._collected += 1

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        self._has_errors |= report.failed

    def _is_repeatable(self, config: pytest.Config, items: Sequence[pytest.Item]) -> bool:
        """A hook that drops tests might drop others if it saw only some of the files."""
        foreign = (hook.function for hook in hooks.foreign(config, _HOOK))
        is_whole = len(items) == self._collected or all(map(order.only_loops_over_items, foreign))
        return is_whole and not self._has_errors

    def _always_runs(self, nodeid: str) -> bool:
        return any(
            nodeid.startswith(pattern) or fnmatch.fnmatchcase(nodeid, f"{pattern}*")
            for pattern in self._always
        )

    @pytest.hookimpl(tryfirst=True)
    def pytest_warden_select(self, config: pytest.Config, items: list[pytest.Item]) -> None:
        # The files and classes that --dist keeps together do not depend on each other.
        dist = self._dist if self._dist == "loadgroup" else "test"
        described = suite.describe(config, items, dist, is_portable=True).tests
        files = list(dict.fromkeys(item.path for item in items))
        tests = []
        for item, test in zip(items, described, strict=True):
            marks = sorted(set(map(_describe_mark, item.iter_markers())))
            function = getattr(item, "function", None)
            names = [getattr(function, name, None) for name in ("__module__", "__qualname__")]
            fixtures = sorted(getattr(item, "fixturenames", ()))
            signature = f"{names} {test.values} {fixtures} {marks} {scopes.declared_by(item)}"
            always = "warden_always" in marks or self._always_runs(item.nodeid)
            tests.append((item.nodeid, signature, test.file, test.group, always))
        modules, is_repeatable = self._observer.modules(), self._is_repeatable(config, items)
        answers = self._tracer.choose(tests, files, modules, self._options, is_repeatable)

        chosen: list[pytest.Item] = []
        unaffected: list[pytest.Item] = []
        reasons = {}
        for item, (signature_digest, reason, _) in zip(items, answers, strict=True):
            item.stash[scopes.SIGNATURE] = signature_digest
            (chosen if reason else unaffected).append(item)
            if reason:
                reasons[item.nodeid] = reason
        self._affected = set(reasons)
        if unaffected and not self._plan.runs_all:
            config.hook.pytest_deselected(items=unaffected)
            items[:] = chosen
        left_out = [seconds for times in self._left_out.values() for seconds in times]
        seconds = sum(left_out) + sum(seconds for _, _, seconds in answers)
        skipped = [item.nodeid for item in chosen if _is_skipped_by_unittest(item)]
        count = len(unaffected) + len(left_out)
        self._announce(Choice(reasons, count, len(left_out), seconds, skipped))

    def pytest_warden_affected_tests(self) -> set[str]:
        return self._affected
