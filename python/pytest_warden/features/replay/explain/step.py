"""The pytest process of a step. It runs no worker, so that its results are plain pytest's.

PYTEST_DONT_REWRITE
"""

from __future__ import annotations

import gc
import json
import os
import random
import re
import sys
import tempfile
from collections.abc import Generator
from pathlib import Path
from time import sleep
from typing import Any

import pytest

from pytest_warden import _native
from pytest_warden.config import marks, settings
from pytest_warden.config.values import Sources
from pytest_warden.features.replay import invocation, record
from pytest_warden.features.replay.explain import protocol
from pytest_warden.features.replay.explain.effects import JOURNAL, TEMP, Effects
from pytest_warden.features.replay.explain.leaks import Leaks
from pytest_warden.features.replay.explain.protocol import Loaded, Order
from pytest_warden.pytest_api import parser
from pytest_warden.pytest_api import session as session_api
from pytest_warden.runtime import files, hosted, reports, secrets
from pytest_warden.runtime.forking import effects as load_effects
from pytest_warden.runtime.forking import generators
from pytest_warden.worker import template

_POLL_SECONDS = 0.002
_PARALLEL = re.compile("-n|--numprocesses|--warden")
# Taken now, because tests patch these.
_encode, _exists = json.JSONEncoder().encode, os.path.exists


def main() -> None:
    """The arguments are the step's folder, pytest's arguments, and the address of the command."""
    hosted.connect()
    step = Step(Path(sys.argv.pop(1)))
    if not step.order.imports_from_folder:
        del sys.path[0]
    sys.argv[0] = "pytest"
    sys.exit(pytest.main(sys.argv[1:], [step]))


class Step:
    """The plugin that runs the order's tests, and writes a line for each thing that happens."""

    def __init__(self, folder: Path) -> None:
        self._take_order(folder)
        self._position = -1
        self._uses: set[tuple[str, bool]] = set()
        self._errors: list[str] = []
        self._victim: pytest.Item | None = None
        self._outcome, self._message = "skipped", ""
        self._leaks: Leaks | None = None

    def _take_order(self, folder: Path) -> None:
        self._folder, self.order = folder, Order.read(folder)
        descriptor = os.open(folder / protocol.RESULTS, os.O_WRONLY | os.O_APPEND)
        self._results, self._pid = files.raw_file(descriptor), os.getpid()
        tempfile.tempdir = os.environ["TMPDIR"] = str(Path(self.order.shared) / TEMP)
        self._base_temp = str(folder / "pytest")
        if name := self.order.worker:
            os.environ.update(PYTEST_XDIST_WORKER=name, PYTEST_XDIST_WORKER_COUNT="2")
            self._base_temp = str(Path(self.order.shared) / TEMP / f"popen-{name}")

    def _write(self, *event: object) -> None:
        self._results.append(f"{_encode(event)}\n".encode())

    def _wait_for(self, name: str) -> None:
        self._write("waiting", name)
        while not _exists(self._folder / name):
            sleep(_POLL_SECONDS)

    # Loading.

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_load_initial_conftests(self, early_config: pytest.Config) -> Generator[None]:
        vars(early_config.known_args_namespace).update(no_cov=True, cov_source=[])
        parser.set_ini(early_config, "cache_dir", str(self._folder / "cache"))
        self._random = random.getstate()
        self._load = _LoadWatcher(early_config) if self.order.mode == "template" else None
        return (yield)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_cmdline_main(self, config: pytest.Config) -> Generator[None, object, object]:
        option = config.option
        invocation.turn_off_selection(config, option, [])
        vars(option).update({k: v for k, v in self.order.seeds.items() if hasattr(option, k)})
        serial: dict[str, object] = {
            "numprocesses": None,
            "dist": "no",
            "distload": False,
            "tx": [],
        }
        vars(option).update(serial, reruns=0, no_cov=True, basetemp=self._base_temp)
        return (yield)

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            self._errors.append(f"{report.nodeid}: {reports.headline(report)}")

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        collected = record.by_key(session.items)
        if self.order.mode == "template":
            if self._describe(session, [nodeid for nodeid, _ in collected]):
                self._serve(session, collected)
        else:
            self._run(session, collected)
        return True

    def _describe(self, session: pytest.Session, ids: list[str]) -> bool:
        """Returns whether the process can be forked."""
        config = session.config
        assert self._load
        has_effects = self._load.has_effects(config)
        timeout = settings.read_deadlines(Sources(config, config.option)).timeout
        limits = [marks.read(item).timeout for item in session.items]
        secret = _native.hash_secret()
        loaded = Loaded(
            ids=ids,
            errors=self._errors,
            rootdir=str(config.rootpath),
            timeouts=[timeout if limit is None else limit for limit in limits],
            guards=[_guards(item) for item in session.items],
            has_effects=has_effects,
            hash_secret=secret.hex() if secret else None,
            is_parallel=any(_PARALLEL.match(arg) for arg in config.getini("addopts")),
            is_shuffled=hasattr(config.option, "randomly_seed"),
        )
        self._write("loaded", loaded)
        return not has_effects

    def _serve(self, session: pytest.Session, collected: dict[record.Key, pytest.Item]) -> None:
        unseeded = template.unseeded_by_guess(str(session.config.rootpath), self._random)
        state, stdin = random.getstate(), os.dup(0)
        sys.stdout.flush()
        gc.collect(1)
        self._take_order(Path(json.loads(_native.serve_forks())))
        os.dup2(stdin, 0)
        random.setstate(state)
        generators.reseed(unseeded)
        session_api.move_base_temp(session.config, self._base_temp)
        try:
            self._run(session, collected)
        finally:
            # The session's end belongs to the template.
            _native.exit_now(0)

    # Running.

    def _run(self, session: pytest.Session, collected: dict[record.Key, pytest.Item]) -> None:
        order, config, shared = self.order, session.config, Path(self.order.shared)
        tests = [(at, collected[key]) for at, key in enumerate(order.tests) if key in collected]
        if order.mode == "arguments":
            tests = [(-1, item) for item in session.items]
        self._victim = collected.get(order.tests[-1])
        effects = Effects(config.rootpath, shared, self._folder, self._on_use)
        if order.worker:
            identity = {"workerid": order.worker, "workercount": 2, "testrunuid": shared.name}
            vars(config).update(workerinput=identity, workeroutput={})
        if order.lists_leaks or order.undo:
            own = getattr(self._victim, "fixturenames", [])
            self._leaks = Leaks(config.rootpath, effects, shared / JOURNAL, own)
            config.pluginmanager.register(self._leaks)
        if order.waits_for_start:
            self._wait_for(protocol.START)
        if order.pause:
            effects.pause_after(order.pause, lambda: self._wait_for(protocol.RESUME))
        following = [*(item for _, item in tests[1:]), None]
        for (self._position, item), next_item in zip(tests, following, strict=False):
            if item is self._victim and self._leaks:
                self._handle_leaks(self._leaks)
            self._uses.clear()
            self._write("start", self._position)
            config.hook.pytest_runtest_protocol(item=item, nextitem=next_item)
            if os.getpid() != self._pid:
                _native.exit_now(0)
            if item is self._victim:
                self._write("outcome", self._outcome, secrets.scrub(self._message, ()))
        self._write("end")

    def _handle_leaks(self, leaks: Leaks) -> None:
        self._write("start", -1)
        if self.order.lists_leaks:
            self._write("leaks", leaks.describe())
        leaks.undo(self.order.undo)

    def _on_use(self, resource: str, is_taken: bool) -> None:
        if (resource, is_taken) not in self._uses:
            self._uses.add((resource, is_taken))
            self._write("use", self._position, resource, is_taken)

    @pytest.hookimpl(trylast=True)
    def pytest_runtest_logreport(self, report: Any) -> None:
        if not self._victim or report.nodeid != self._victim.nodeid or self._outcome == "failed":
            return
        if report.failed or report.outcome == "rerun":
            self._outcome, self._message = "failed", reports.headline(report)
        elif report.when == "call" and (report.passed or hasattr(report, "wasxfail")):
            self._outcome = "passed"


def _guards(item: pytest.Item) -> list[str] | None:
    marked = marks.read(item)
    # In steps, all tests hold the same slots, which they never do in a real run.
    slots = [name for name in getattr(item, "fixturenames", ()) if name == "warden_slots"]
    named = [str(name) for mark in item.iter_markers("warden_resource") for name in mark.args[:1]]
    return None if marked.serial else [*marked.locks, *slots, *named]


class _LoadWatcher:
    """Finds what loading the suite has done that a fork would share, or a second load repeat."""

    def __init__(self, config: pytest.Config) -> None:
        self._effects = load_effects.Effects(str(config.rootpath))
        if sys.platform == "linux":
            from pytest_warden.runtime.forking import kernel

            self._kernel = kernel.KernelState(Path(tempfile.gettempdir()).parent)

    def has_effects(self, config: pytest.Config) -> bool:
        self._effects.stop()
        if sys.platform != "linux" or session_api.base_temp_is_used(config):
            return True
        gc.collect(1)
        return any(self._effects.find(config)) or any(self._kernel.find())
