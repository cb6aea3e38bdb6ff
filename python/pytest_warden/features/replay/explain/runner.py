"""Running the steps that the search asks for, so that none decides another's outcome."""

from __future__ import annotations

import collections
import time
from collections.abc import Callable
from pathlib import Path

from pytest_warden import _native
from pytest_warden.features.replay import record
from pytest_warden.features.replay.explain import protocol
from pytest_warden.features.replay.explain.effects import PROGRAM
from pytest_warden.features.replay.explain.processes import Process, Processes
from pytest_warden.features.replay.explain.protocol import Leak, Loaded, Order
from pytest_warden.features.replay.invocation import Invocation

_MOST_LANES = 8
_QUICK_SECONDS = 0.3
# A test without a timeout counts as hung after this long, or this many times its recorded time.
_HANG_SECONDS, _HANG_FACTOR = 60.0, 10
# How long a test gets while the one beside it stands still, besides a few times its usual time.
_BESIDE_SECONDS = 2.0

# The tests before the victim, the leaks to undo, and whether the process must be a new one.
Step = tuple[list[int], list[int], bool]


class Runner:
    """See ``warden_core::explain::Runner``. Tests are positions in the template's collection."""

    def __init__(
        self,
        processes: Processes,
        loaded: Loaded,
        victim: int,
        seconds: dict[str, float],
        progress: Callable[[str, int], None],
    ) -> None:
        self._processes, self._loaded, self._victim = processes, loaded, victim
        self._keys, self._seconds = list(record.keys(loaded.ids)), seconds
        self.progress, self.stop_forking = progress, processes.stop_forking
        self.lanes = min(_native.logical_cpus(), _MOST_LANES)
        # For each test that has run: its resources, and whether it takes or changes each.
        self._uses: dict[int, dict[str, bool]] = {}
        self._alone_seconds = 0.0
        # The tests that have crashed or hung, which would keep the victim from running.
        self.left_out: set[int] = set()
        self.leaks: list[Leak] = []
        self.message = ""

    @property
    def is_quick(self) -> bool:
        return self._processes.is_forking and self._alone_seconds < _QUICK_SECONDS

    def _order(self, tests: list[int], shared: Path) -> Order:
        return self._processes.order("tests", [self._keys[test] for test in tests], shared)

    def _is_over(self, process: Process, tests: list[int]) -> bool:
        if process.position is None or process.position < 0:
            return process.is_over(None)
        test = tests[process.position]
        usual = max(_HANG_SECONDS, _HANG_FACTOR * self._seconds.get(self._keys[test][0], 0))
        return process.is_over(self._loaded.timeouts[test] or usual)

    def _is_contained(self, test: int) -> bool:
        """Whether the test is known to change nothing outside its step."""
        uses = self._uses.get(test)
        return uses is not None and not any(
            is_taken and not resource.startswith("file $TMPDIR/")
            for resource, is_taken in uses.items()
        )

    def _outcome(self, process: Process, tests: list[int]) -> str | None:
        """``None`` if a test before the victim has ended the process."""
        reached = len(tests) if process.has_ended else max(process.position or 0, 0) + 1
        for test in tests[:reached]:
            self._uses.setdefault(test, {})
        for position, resource, is_taken in process.uses:
            uses = self._uses.setdefault(tests[position], {})
            uses[resource] = is_taken or uses.get(resource, False)
        outcome, message = process.outcome, process.message
        if not (outcome or process.has_ended or process.position in (None, -1)):
            if tests[reached - 1] != self._victim:
                self.left_out.add(tests[reached - 1])
                return None
            outcome, message = "failed", "It crashed" if process.has_exited else "It hung"
        # With a change undone, the victim may fail in another way.
        if outcome == "failed" and not process.order.undo:
            self.message = message
        return outcome or "skipped"

    def run(self, steps: list[Step], lists_leaks: bool = False) -> list[str]:
        """A step runs beside others only if none of them changes anything outside itself."""
        processes, pending = self._processes, collections.deque(enumerate(steps))
        running: dict[Process, tuple[int, list[int], bool, float]] = {}
        outcomes = [""] * len(steps)
        while pending or running:
            while pending and len(running) < self.lanes:
                at, (before, undo, is_new) = pending[0]
                tests = [*(test for test in before if test not in self.left_out), self._victim]
                loads = is_new or not processes.is_forking
                is_contained = all(map(self._is_contained, tests)) and not (
                    loads and self._loaded.has_effects
                )
                if running and not (is_contained and all(each[2] for each in running.values())):
                    break
                pending.popleft()
                order = self._order(tests, processes.new_shared_folder())
                order = order._replace(
                    lists_leaks=lists_leaks, undo=tuple(self.leaks[n].name for n in undo)
                )
                running[processes.start(order, is_new)] = at, tests, is_contained, time.monotonic()
            processes.wait(lambda: any(self._is_over(p, each[1]) for p, each in running.items()))
            for process in [p for p, each in running.items() if self._is_over(p, each[1])]:
                at, tests, _, began = running.pop(process)
                if len(tests) == 1 and not steps[at][2]:
                    self._alone_seconds = time.monotonic() - began
                processes.finish(Path(process.order.shared))
                self.leaks = process.leaks if lists_leaks else self.leaks
                if outcome := self._outcome(process, tests):
                    outcomes[at] = outcome
                else:
                    pending.append((at, steps[at]))
        return outcomes

    def find_leaks(self, tests: list[int]) -> int:
        self.run([(tests, [], False)], lists_leaks=True)
        return len(self.leaks)

    def run_arguments(self, started: Invocation, tests: list[int]) -> str | None:
        """Runs pytest with other arguments, which must choose the tests by themselves."""
        processes = self._processes
        shared = processes.new_shared_folder()
        order = self._order([*tests, self._victim], shared)
        order = order._replace(
            mode="arguments", seeds={}, imports_from_folder=started.imports_from_folder
        )
        process = processes.start(order, is_new=True, started=started)
        limits = [self._loaded.timeouts[test] or _HANG_SECONDS for test in (*tests, self._victim)]
        processes.wait(lambda: process.is_over(max(limits) if process.position else None))
        processes.finish(shared)
        has_hung_or_crashed = process.position and not process.has_ended
        return process.outcome or ("failed" if has_hung_or_crashed else None)

    # Tests that run at the same time.

    def shared_resources(self, other: int) -> list[str]:
        """What both tests use and one of them takes or changes, or else what ``other`` does."""
        own, theirs = self._uses.get(self._victim, {}), self._uses.get(other, {})
        both = [it for it in own if it in theirs and (own[it] or theirs[it]) and it != PROGRAM]
        return sorted(both, key=lambda resource: not resource.startswith("port"))

    def taken_by(self, test: int) -> list[str]:
        uses = self._uses.get(test, {})
        return [resource for resource, is_taken in uses.items() if is_taken and resource != PROGRAM]

    def files_of_others(self) -> dict[str, int]:
        """Each file that a test other than the victim writes, with the first such test."""
        taken = (
            (it, test) for test in sorted(self._uses, reverse=True) for it in self.taken_by(test)
        )
        own = set(self.taken_by(self._victim))
        return {it[5:]: test for it, test in taken if it.startswith("file ") and it not in own}

    def rivals(self, tests: list[int], have_overlapped: bool) -> list[int]:
        def rank(test: int) -> int:
            return 0 if self.shared_resources(test) else 2 if self._is_contained(test) else 1

        def may_overlap(test: int) -> bool:
            own, theirs = self._loaded.guards[self._victim], self._loaded.guards[test]
            return own is not None and theirs is not None and not set(own) & set(theirs)

        known = [t for t in tests if t in self._uses and t not in self.left_out and may_overlap(t)]
        longest_first = sorted(known, key=lambda test: -self._seconds.get(self._keys[test][0], 0))
        return [
            test for test in sorted(longest_first, key=rank) if have_overlapped or rank(test) < 2
        ]

    def run_beside(self, other: int, pause: int, is_new: bool) -> str | None:
        processes = self._processes
        first, second = (self._victim, other) if pause < 0 else (other, self._victim)
        if pause and not self.taken_by(first):
            return None
        shared = processes.new_shared_folder()
        pair: dict[int, Process] = {}
        for test, own_pause in ((first, abs(pause)), (second, 0)):
            order = self._order([test], shared)._replace(waits_for_start=True, pause=own_pause)
            pair[test] = processes.start(order._replace(worker=f"gw{len(pair)}"), is_new)
        processes.wait(lambda: all(p.waits_for or p.has_exited for p in pair.values()))
        pair[first].release(protocol.START)
        if pause:
            processes.wait(lambda: pair[first].has_paused or self._is_over(pair[first], [first]))
        pair[second].release(protocol.START)
        if pair[first].has_paused:
            # The second one may rightly wait for a lock that the first one holds.
            limit = _BESIDE_SECONDS + 3 * self._seconds.get(
                self._keys[second][0], self._alone_seconds
            )
            processes.wait(lambda: pair[second].is_over(limit))
            pair[first].release(protocol.RESUME)
        processes.wait(
            lambda: all(self._is_over(process, [test]) for test, process in pair.items())
        )
        processes.finish(shared)
        outcome = self._outcome(pair[self._victim], [self._victim])
        return outcome if pair[first].has_paused or not pause else None
