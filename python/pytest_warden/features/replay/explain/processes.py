"""Starting the processes of steps, following them, and undoing what they did to files."""

from __future__ import annotations

import contextlib
import itertools
import json
import shutil
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pytest

from pytest_warden import _native
from pytest_warden.features.replay import invocation
from pytest_warden.features.replay.explain import protocol
from pytest_warden.features.replay.explain.effects import JOURNAL, TEMP
from pytest_warden.features.replay.explain.protocol import Leak, Loaded, Order
from pytest_warden.features.replay.invocation import Invocation
from pytest_warden.runtime import hosted

_CODE = "from pytest_warden.features.replay.explain.step import main; main()"
_POLL_SECONDS = 0.003
# How long a step may take to end by itself, or to tear its fixtures down after an interrupt.
_EXIT_SECONDS = 5.0


class Process:
    """One step, and what it has said so far."""

    def __init__(self, native: _native.StepProcess, folder: Path, order: Order) -> None:
        self.native, self.folder, self.order = native, folder, order
        self._read = 0
        # The position in the order of the test that began last, and when it did.
        self.position: int | None = None
        self.since = time.monotonic()
        self.waits_for: str | None = None
        self.has_paused = self.has_ended = self.has_exited = False
        self.outcome: str | None = None
        self.message = ""
        self.uses: list[tuple[int, str, bool]] = []
        self.leaks: list[Leak] = []
        self.loaded: Loaded | None = None

    def poll(self) -> None:
        self.has_exited = self.native.exits_within(0)
        with open(self.folder / protocol.RESULTS, "rb") as file:
            file.seek(self._read)
            for line in itertools.takewhile(lambda line: line.endswith(b"\n"), file):
                self._read += len(line)
                self._handle(json.loads(line))

    def _handle(self, event: list[Any]) -> None:
        match event:
            case ["start", position]:
                self.position, self.since = position, time.monotonic()
            case ["use", position, resource, is_taken]:
                self.uses.append((position, resource, is_taken))
            case ["outcome", outcome, message]:
                self.outcome, self.message = outcome, message
            case ["waiting", name]:
                self.waits_for = name
                self.has_paused |= name == protocol.RESUME
            case ["leaks", leaks]:
                self.leaks = [Leak(*leak) for leak in leaks]
            case ["loaded", loaded]:
                self.loaded = Loaded(*loaded)
            case ["end"]:
                self.has_ended, self.since = True, time.monotonic()

    def release(self, name: str) -> None:
        (self.folder / name).touch()
        self.waits_for, self.since = None, time.monotonic()

    def is_over(self, limit: float | None) -> bool:
        """``limit`` is for the test that is running."""
        limit = _EXIT_SECONDS if self.has_ended else limit
        is_late = limit and not self.waits_for and time.monotonic() > self.since + limit
        return self.has_exited or bool(is_late)

    def stop(self) -> None:
        """Ends the process and all that it has started."""
        if not (self.has_ended or self.loaded or self.native.exits_within(0)):
            self.native.interrupt()
            self.native.exits_within(_EXIT_SECONDS / 5)
        self.native.kill()


class Processes:
    """Owns every process of the search. ``wait`` raises ``TimeoutError`` after the time limit."""

    def __init__(
        self, started: Invocation, folder: Path, deadline: float, tick: Callable[[], None]
    ) -> None:
        self._started, self._folder, self.deadline, self._tick = started, folder, deadline, tick
        self._spawner = _native.StepSpawner(hosted.root_keeper(started.folder), folder)
        self._template: Process | None = None
        self._running: dict[Path, list[Process]] = {}
        self._names = map(str, itertools.count())
        self.steps = 0
        self.warnings: set[str] = set()

    @property
    def is_forking(self) -> bool:
        return self._template is not None

    def load(self) -> Loaded:
        """Loads the suite once, and keeps that process to fork from if that is safe."""
        shared = self.new_shared_folder()
        process = self.start(self.order("template", [], shared), is_new=True)
        self.wait(lambda: bool(process.loaded or process.has_exited))
        if not process.loaded:
            output = "\n".join(process.native.output().strip().splitlines()[-20:])
            raise pytest.UsageError(f"pytest did not get as far as running tests:\n{output}")
        if process.loaded.has_effects:
            self.wait(lambda: process.has_exited)
            self.finish(shared)
        else:
            self._template = self._running.pop(shared)[0]
        return process.loaded

    def stop_forking(self) -> bool:
        template, self._template = self._template, None
        if template:
            template.stop()
        return template is not None

    def order(self, mode: Any, tests: list[tuple[str, int]], shared: Path) -> Order:
        started = self._started
        return Order(mode, tests, started.seeds, started.imports_from_folder, str(shared))

    def new_shared_folder(self) -> Path:
        shared = self._folder / next(self._names)
        for name in (TEMP, JOURNAL):
            (shared / name).mkdir(parents=True)
        self._running[shared] = []
        return shared

    def start(self, order: Order, is_new: bool, started: Invocation | None = None) -> Process:
        shared, started = Path(order.shared), started or self._started
        folder = shared / str(len(self._running[shared]))
        folder.mkdir()
        order.write(folder)
        (folder / protocol.RESULTS).touch()
        self.steps += 1
        if self._template and not is_new:
            native = self._template.native.fork(json.dumps(str(folder)))
        else:
            own = ["--no-warden", invocation.WITHOUT_FEATURES, "-q"]
            command = started.with_hash_secret(
                [sys.executable, "-c", _CODE, str(folder), *own, *started.args]
            )
            native = self._spawner.start((command, list(started.environ().items()), started.folder))
        self._running[shared].append(process := Process(native, folder, order))
        return process

    def wait(self, condition: Callable[[], bool]) -> None:
        while True:
            for process in itertools.chain(*self._running.values()):
                process.poll()
            if condition():
                return
            if time.monotonic() > self.deadline:
                raise TimeoutError
            self._tick()
            time.sleep(_POLL_SECONDS)

    def finish(self, shared: Path) -> None:
        """Ends the steps that share the folder, and puts back the files that they have changed."""
        for process in self._running.pop(shared):
            process.stop()
        try:
            _native.journal_undo(shared / JOURNAL, None)
        except OSError as error:
            self.warnings.add(f"a step has changed a file that cannot be put back: {error}")
        shutil.rmtree(shared, ignore_errors=True)

    def finish_all(self) -> None:
        for shared in list(self._running):
            self.finish(shared)

    @contextlib.contextmanager
    def closing(self) -> Iterator[Processes]:
        try:
            yield self
        finally:
            self.finish_all()
            self.stop_forking()
            self._spawner.close()
