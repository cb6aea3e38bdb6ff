"""The command: choosing a record, starting the search, and printing its answer."""

from __future__ import annotations

import contextlib
import io
import json
import os
import re
import signal
import sys
import time
from pathlib import Path
from typing import Any, NamedTuple

import pytest

from pytest_warden import _native
from pytest_warden.features.replay import invocation, record
from pytest_warden.features.replay.explain.answer import WITHOUT_CAUSE, Answer
from pytest_warden.features.replay.explain.processes import Processes
from pytest_warden.features.replay.explain.progress import Progress
from pytest_warden.features.replay.explain.protocol import Loaded
from pytest_warden.features.replay.explain.runner import Runner
from pytest_warden.features.replay.explain.showing import showing_command
from pytest_warden.features.replay.record import Record
from pytest_warden.features.replay.replaying import similar
from pytest_warden.runtime import private
from pytest_warden.runtime.text import printable

_MOST_FILES = 5


class Suspects(NamedTuple):
    """See ``warden_core::explain::Suspects``."""

    on_worker: list[int]
    overlapping: list[int]
    elsewhere: list[int]
    earlier_in_file: list[int]
    in_file: list[int]
    earlier: list[int]
    all: list[int]


def run(
    nodeid: str,
    path: Path | None,
    extra: list[str],
    has_new_args: bool,
    time_limit: float,
    as_json: bool,
) -> int:
    """Returns 0 if a cause was found."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    for name in {"SIGTERM", "SIGHUP", "SIGQUIT"} & signal.Signals.__members__.keys():
        if signal.getsignal(signal.Signals[name]) == signal.SIG_DFL:
            signal.signal(signal.Signals[name], signal.default_int_handler)
    began, progress = time.monotonic(), Progress(is_quiet=as_json)
    recorded = _choose_record(nodeid, path)
    started = (
        invocation.of(recorded, extra, has_new_args)
        if recorded
        else invocation.without_record(extra)
    )
    deadline = began + (time_limit or float("inf"))
    with private.temp_folder() as folder, contextlib.ExitStack() as stack:
        stack.callback(progress.end)
        processes = stack.enter_context(
            Processes(started, folder, deadline, progress.draw).closing()
        )
        progress.update("loading the suite", 0)
        try:
            answer = _search(nodeid, recorded, started, processes, progress)
        except TimeoutError:
            answer = Answer(nodeid, "out_of_time")
        processes.finish_all()
    answer.notes += [*started.notes, *sorted(processes.warnings)]
    answer.record = str(recorded.path) if recorded else None
    answer.steps, answer.seconds = processes.steps, round(time.monotonic() - began, 2)
    print(
        json.dumps(answer.as_json(), indent=2)
        if as_json
        else "\n".join(map(printable, answer.lines()))
    )
    return int(answer.verdict in WITHOUT_CAUSE)


def _spellings(nodeid: str, rootdir: str) -> list[str]:
    """The id as given, and with its path made relative to the rootdir."""
    path, colons, name = nodeid.partition("::")
    with contextlib.suppress(ValueError):
        return [nodeid, f"{Path(os.path.relpath(path, rootdir)).as_posix()}{colons}{name}"]
    return [nodeid]


def _choose_record(nodeid: str, path: Path | None) -> Record | None:
    """The newest in which the test did not pass, or else the largest that has it."""
    having = []
    for file in record.newest_first(path):
        recorded = record.read(file)
        spellings = _spellings(nodeid, recorded.header["rootdir"])
        attempt = next(filter(None, map(recorded.attempt_at, spellings)), None)
        if attempt and attempt.outcome in ("failed", "flaky", "unfinished"):
            return recorded
        if attempt or path:
            having.append(recorded)
    return max(having, key=lambda recorded: len(recorded.attempts), default=None)


def _find_victim(nodeid: str, loaded: Loaded) -> int:
    for spelling in _spellings(nodeid, loaded.rootdir):
        if spelling in loaded.ids:
            return loaded.ids.index(spelling)
    errors = "".join(f"\n  {error}" for error in loaded.errors[:5])
    errors = errors and f"\nThese could not be collected:{errors}"
    raise pytest.UsageError(f"{nodeid} is not collected{similar(nodeid, loaded.ids)}{errors}")


def _suspects(ids: list[str], victim: int, recorded: Record | None) -> Suspects:
    others = [test for test in range(len(ids)) if test != victim]
    file = f"{ids[victim].partition('::')[0]}::"
    in_file = [test for test in others if ids[test].startswith(file)]
    by_collection = [test for test in in_file if test < victim], in_file, others[:victim], others
    if not (recorded and (own := recorded.attempt_at(ids[victim]))):
        return Suspects([], [], [], *by_collection)
    positions = {nodeid: test for test, nodeid in reversed(list(enumerate(ids))) if test != victim}
    on_worker: dict[int, None] = {}
    overlapping: dict[int, None] = {}
    elsewhere: dict[int, None] = {}
    for attempt in recorded.attempts:
        if attempt.start < own.end and attempt.nodeid in positions:
            during = overlapping if attempt.end > own.start else elsewhere
            (on_worker if attempt.worker == own.worker else during)[positions[attempt.nodeid]] = (
                None
            )
    return Suspects(list(on_worker), list(overlapping), list(elsewhere), *by_collection)


def _search(
    nodeid: str,
    recorded: Record | None,
    started: invocation.Invocation,
    processes: Processes,
    progress: Progress,
) -> Answer:
    loaded = processes.load()
    ids, victim = loaded.ids, _find_victim(nodeid, loaded)
    seconds = {attempt.nodeid: attempt.seconds for attempt in recorded.attempts} if recorded else {}
    runner = Runner(processes, loaded, victim, seconds, progress.update)
    text, is_complete = _native.explain(runner, _suspects(ids, victim, recorded))
    found: dict[str, Any] = json.loads(text) or {"verdict": "out_of_time"}
    tests, causes = found.get("tests", []), found.get("causes", [])
    answer = Answer(ids[victim], found["verdict"], runner.message, [ids[test] for test in tests])
    answer.failures, answer.runs = found.get("failures"), found.get("runs")
    answer.causes = [runner.leaks[at] for at in causes]
    answer.other_changes = [leak for at, leak in enumerate(runner.leaks) if at not in causes]

    if answer.verdict == "fails_beside":
        answer.resources = (runner.shared_resources(tests[0]) or runner.taken_by(tests[0]))[:3]
        name = re.split(r"[/\\]", answer.resources[0])[-1] if answer.resources else "shared"
        answer.lock = re.sub(r"[^\w.]+", "-", name.removeprefix("file ")).strip("-")
    elif answer.verdict in ("fails_alone", "fails_after", "needs") and is_complete:
        progress.update("trying a command that shows it", 0)
        with contextlib.suppress(TimeoutError):
            answer.command = showing_command(runner, started, loaded, recorded, tests, answer)
    if answer.verdict == "fails_alone":
        files = runner.files_of_others().items()
        present = [(name, test) for name, test in files if Path(loaded.rootdir, name).exists()]
        answer.notes += [
            f"{ids[test]} writes {name}. If an earlier run has left that, remove it and ask again"
            for name, test in present[:_MOST_FILES]
        ]
    if not is_complete and answer.verdict != "out_of_time":
        answer.notes.append("the time limit ended the search for more")
    if missing := len(seconds.keys() - set(ids)):
        answer.notes.append(f"{missing} test(s) of the record are no longer collected")
    if started.hash_secret not in (None, loaded.hash_secret):
        answer.notes.append("the hash seed cannot be restored here, so sets may have another order")
    answer.notes += [
        f"{ids[test]} crashed or hung, and was left out" for test in sorted(runner.left_out)
    ]
    return answer
