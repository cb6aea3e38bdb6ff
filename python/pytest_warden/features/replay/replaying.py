"""The run that ``pytest-warden replay`` starts: the recorded tests, on the recorded workers."""

from __future__ import annotations

import difflib
import functools
import json
import os
from pathlib import Path
from typing import NamedTuple

import pytest

from pytest_warden import _native
from pytest_warden.config.settings import Needs
from pytest_warden.config.values import Sources
from pytest_warden.controller.context import ControllerContext
from pytest_warden.controller.nodes import Node
from pytest_warden.features.replay import invocation, record, turns
from pytest_warden.features.replay.record import Attempt, Record
from pytest_warden.protocol.codec import Message, message
from pytest_warden.pytest_api import terminal
from pytest_warden.runtime.text import printable
from pytest_warden.worker.context import WorkerContext

_MOST_LISTED = 10


class Request(NamedTuple):
    """The value of ``--warden-replay``, as JSON."""

    record: str
    worker: int | None
    until: str | None
    only: list[str]
    # The arguments that the user has added.
    extra: list[str]
    notes: list[str]


@message("replay match")
class Match(NamedTuple):
    """From a worker: how its collection fits the record."""

    # For each test that will run, the position of its attempt among the chosen ones.
    attempts: list[int]
    notes: list[str]


def chosen_attempts(recorded: Record, request: Request) -> list[Attempt]:
    attempts = recorded.attempts
    if request.worker is not None:
        attempts = [attempt for attempt in attempts if attempt.worker == request.worker]
    if not attempts:
        names = ", ".join(f"gw{n}" for n in sorted({a.worker for a in recorded.attempts}))
        raise pytest.UsageError(f"the record has no worker gw{request.worker}, only {names}")
    for nodeid in filter(None, [request.until, *request.only]):
        if not any(attempt.nodeid == nodeid for attempt in attempts):
            where = "" if request.worker is None else f" on gw{request.worker}"
            hint = similar(nodeid, [attempt.nodeid for attempt in attempts])
            raise pytest.UsageError(f"the record has no run of {nodeid}{where}{hint}")
    if request.only:
        first = {attempt.nodeid: attempt for attempt in reversed(attempts)}
        worker = first[request.only[-1]].worker
        return [
            first[nodeid]._replace(start=2 * at, end=2 * at + 1, worker=worker)
            for at, nodeid in enumerate(request.only)
        ]
    if request.until and (last := recorded._replace(attempts=attempts).attempt_at(request.until)):
        return [attempt for attempt in attempts if attempt.start < last.end]
    return attempts


def similar(nodeid: str, ids: list[str]) -> str:
    """A guess at the test that is meant, as the end of a sentence."""
    file, _, name = nodeid.partition("::")
    near = [it for it in ids if it.startswith(f"{file}::") or it.endswith(f"::{name or file}")]
    cases = [it for it in ids if it.startswith(f"{nodeid}[")]
    found = cases or difflib.get_close_matches(nodeid, near[:2000], n=1, cutoff=0.3)
    return f"; the most similar is {found[0]}" if found else ""


class Replaying:
    """The plugin, in the controller and in each worker."""

    def __init__(self, request: str) -> None:
        self._request = Request(*json.loads(request))
        self._record = record.read(Path(self._request.record))
        self._attempts = chosen_attempts(self._record, self._request)
        self._is_single = self._record.header["is_single"]
        # The recorded number of the worker in each slot.
        self._numbers = sorted({attempt.worker for attempt in self._attempts})
        self._count = len({attempt.worker for attempt in self._record.attempts})

    def pytest_warden_needs(self) -> Needs:
        # A test's time here includes its wait for the other workers.
        return Needs(supervision=True, parallel=not self._is_single, without_history=True)

    def adjust(self, given: Sources) -> None:
        invocation.turn_off_selection(given.config, given.options, self._request.extra)
        seeds = self._record.header["seeds"]
        vars(given.options).update({k: v for k, v in seeds.items() if hasattr(given.options, k)})

    def pytest_warden_worker_configure(self, config: pytest.Config) -> None:
        self.adjust(Sources(config, config.option))

    def _name(self, number: int) -> str:
        """A worker that replaces another here gets a name that no recorded worker has."""
        spare = self._numbers[-1] + 1 + number - len(self._numbers)
        return f"gw{self._numbers[number] if number < len(self._numbers) else spare}"

    def pytest_warden_worker_start(self, worker: WorkerContext) -> None:
        if not self._is_single:
            os.environ["PYTEST_XDIST_WORKER"] = self._name(int(worker.name.removeprefix("gw")))
            os.environ["PYTEST_XDIST_WORKER_COUNT"] = str(self._count)

    @pytest.hookimpl(tryfirst=True)
    def pytest_configure_node(self, node: Node) -> None:
        name = node.gateway.id = self._name(int(node.gateway.id.removeprefix("gw")))
        node.workerinput.update(workerid=name, workercount=self._count)

    def pytest_warden_worker_ready(self, worker: WorkerContext) -> None:
        self._worker = worker

    def pytest_warden_select(self, config: pytest.Config, items: list[pytest.Item]) -> None:
        collected = record.by_key(items)
        keys = list(record.keys(attempt.nodeid for attempt in self._attempts))
        # A further attempt at a test follows by itself, if the first one is lost again.
        found = [at for at, key in enumerate(keys) if key in collected]
        found.sort(key=lambda at: self._attempts[at].worker)
        chosen = {collected[keys[at]]: self._attempts[at] for at in found}
        config.hook.pytest_deselected(items=[item for item in items if item not in chosen])
        items[:] = chosen
        if not self._is_single:
            slots = {number: slot for slot, number in enumerate(self._numbers)}
            self._worker.pin({item: slots[attempt.worker] for item, attempt in chosen.items()})
            config.pluginmanager.register(turns.Turns(self._worker, chosen))
        missing = [nodeid for nodeid, count in keys if not count and (nodeid, 0) not in collected]
        self._worker.send_whole(Match(found, self._mismatches(config, missing, list(collected))))

    def _mismatches(
        self, config: pytest.Config, missing: list[str], collected: list[record.Key]
    ) -> list[str]:
        header, recorded = self._record.header, {a.nodeid for a in self._record.attempts}
        new = [nodeid for nodeid, _ in collected if nodeid not in recorded]
        notes = [f"{it} is no longer collected{similar(it, new)}" for it in missing[:_MOST_LISTED]]
        if len(missing) > _MOST_LISTED:
            notes.append(f"{len(missing) - _MOST_LISTED} more tests are no longer collected")
        now = record.versions(config)
        for name in sorted({*now, *header["versions"]}):
            if (old := header["versions"].get(name)) != now.get(name):
                notes.append(f"{name} was {old or 'absent'}, and is {now.get(name, 'absent')}")
        if (secret := header["hash_secret"]) and bytes.fromhex(secret) != _native.hash_secret():
            notes.append("the hash seed cannot be restored here, so sets may have another order")
        return notes

    def pytest_warden_controller_start(self, controller: ControllerContext) -> None:
        comparison = _Comparison(controller, self._record, self._attempts, self._request.notes)
        controller.config.pluginmanager.register(comparison)


class _Comparison:
    """In the controller: says how the replay differs from the recorded run."""

    def __init__(
        self,
        controller: ControllerContext,
        recorded: Record,
        chosen: list[Attempt],
        notes: list[str],
    ) -> None:
        self._folder, self._record = controller.run_folder, recorded
        self._chosen, self._notes = chosen, notes
        self._match: Match | None = None
        self._outcomes: dict[int, str] = {}

    def pytest_warden_message(self, message: Message) -> None:
        if isinstance(message, Match) and not self._match:
            self._match = message

    def _attempt(self, test: int) -> Attempt:
        assert self._match
        return self._chosen[self._match.attempts[test]]

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        test = getattr(report, "item_index", None)
        if test is None:
            return
        if self._outcomes.get(test, "passed") == "passed" or report.failed:
            outcome: str = report.outcome
            self._outcomes[test] = "flaky" if outcome == "rerun" else outcome
        if report.failed and report.when == "setup":
            # As for a test that no worker is left to start.
            self._moments.mark(self._attempt(test).start, self._attempt(test).end)

    def pytest_warden_lost(self, node: Node) -> None:
        """The other workers must not wait for the end of a test whose worker is gone."""
        if node.attempt:
            lost = self._attempt(node.attempt.test)
            self._moments.mark(lost.start, lost.end)

    @functools.cached_property
    def _moments(self) -> turns.Moments:
        assert self._match
        return turns.Moments(self._folder, [self._chosen[at] for at in self._match.attempts])

    @pytest.hookimpl(trylast=True)
    def pytest_terminal_summary(self, terminalreporter: terminal.Reporter) -> None:
        pairs = [(self._attempt(test), outcome) for test, outcome in self._outcomes.items()]
        differing = [(a, now) for a, now in pairs if a.outcome not in (now, "unfinished")]
        same = (
            "with the recorded outcomes" if not differing else f"{len(differing)} ended otherwise"
        )
        lines = [f"warden: replayed {len(pairs)} test(s) of {self._record.path.name}, {same}"]
        lines += [
            f"  {a.nodeid}: {a.outcome} then, {now} now" for a, now in differing[:_MOST_LISTED]
        ]
        notes = [*self._notes, *(self._match.notes if self._match else ())]
        lines += [f"warden: no longer as recorded: {note}" for note in notes]
        for line in lines:
            terminalreporter.write_line(printable(line), yellow="no longer" in line)
