"""Starting the engine and its first worker, with the whole of the user's invocation."""

from __future__ import annotations

import contextlib
import importlib
import os
import shutil
import socket
import sys
import time
from pathlib import Path

import pytest

from pytest_warden import _native
from pytest_warden.config.settings import Settings
from pytest_warden.config.values import Sources
from pytest_warden.controller import early_fork, program
from pytest_warden.controller.single import SingleController, await_configuration
from pytest_warden.controller.supervision import Supervision
from pytest_warden.protocol.engine import EngineLaunch
from pytest_warden.protocol.inputs import Invocation
from pytest_warden.protocol.messages import StartFailed
from pytest_warden.runtime import discovery, errors, hosted, log, private, programs, single

_DESCRIPTORS = 10_000


class Launch:
    """Made before the conftests load, while the process is still as the user started it."""

    # These exist once `start` has returned in the controller.
    engine: _native.Engine
    invocation: Invocation
    worker_environ: dict[str, str]
    folder: Path
    # The engine and Python's signal handler write to `waker`, so that a wait on `wakeups` ends.
    wakeups: socket.socket
    waker: socket.socket

    def __init__(self, config: pytest.Config, early: Settings, coverage: bytes | None) -> None:
        """``early`` are the settings without the conftests. ``coverage`` is for the invocation."""
        self.supervision = Supervision(config)
        self.set_deadlines(early)
        self.is_started = self.is_single = False
        self.single: SingleController | None = None
        self.forks_controller = False
        # Events that have come before the session began.
        self.early_events: list[_native.Event] = []
        self.run_id = (
            getattr(config.known_args_namespace, "testrunuid", None) or os.urandom(16).hex()
        )
        self._config, self._early, self._coverage = config, early, coverage
        self._environ = dict(os.environ)
        self._path = programs.path_before_pytest(config)
        self._loaded_environ = self._environ
        # None if the user has set one.
        self._hash_seed: str | None = None
        if self._environ.get("PYTHONHASHSEED", "random") in ("", "random"):
            drawn = str(int.from_bytes(os.urandom(4), "big") or 1)
            self._hash_seed = early.needs.hash_seed or drawn

    def start(self, is_early: bool) -> early_fork.ForkedWorker | None:
        """Returns ``None`` in the controller, and returns again in each worker forked from it.

        ``is_early`` says that no conftest has been loaded.
        """
        config, early = self._config, self._early
        self.is_single = is_early and not early.is_parallel
        self.invocation = self._describe_invocation()
        # A fork would have this process's hash seed.
        needs_new_python = early.needs.new_python or (early.needs.hash_seed and self._hash_seed)
        may_fork = is_early and early.start != "spawn" and not needs_new_python
        origin = None
        with errors.explained("start the workers"):
            if early_fork.is_chosen(config, may_fork):
                forked = early_fork.fork(config, self.invocation)
                if isinstance(forked, early_fork.ForkedWorker):
                    return forked
                origin = forked
            log.debug(f"launch: is_single={self.is_single} forks_controller={bool(origin)}")
            self.forks_controller = origin is not None
            self._start_engine(origin)
        _allow_more_descriptors(config)
        self.supervision.start(early.leaks)
        self.is_started = True
        config.add_cleanup(self.close)
        return None

    def _start_engine(self, origin: _native.Origin | None) -> None:
        config = self._config
        self.folder = private.new_temp_folder(self._early.needs.temp_parent)
        with contextlib.ExitStack() as on_error:
            on_error.callback(shutil.rmtree, self.folder, ignore_errors=True)
            self.invocation.write(self.folder)
            self.wakeups, self.waker = map(on_error.enter_context, socket.socketpair())
            self.waker.setblocking(False)
            self.worker_environ = {**self._environ, **self.invocation.identity}
            if self._hash_seed:
                self.worker_environ["PYTHONHASHSEED"] = self._hash_seed
            launch, waker = self._describe_launch(), self.waker.dup().detach()
            given = Sources(config, config.known_args_namespace)
            engine = config.hook.pytest_warden_start_engine(given=given, launch=launch, waker=waker)
            self.engine = engine or _native.Engine(launch, origin, waker)
            on_error.pop_all()

    def _describe_launch(self) -> EngineLaunch:
        config, early = self._config, self._early
        cwd = config.invocation_params.dir
        units = _native.logical_cpus() * 2 if early.is_automatic else early.workers
        if units > 1:
            units = discovery.expected_units(config, by_file=early.dist != "test", most=units)
        return EngineLaunch(
            start=early.start,
            is_single=self.is_single,
            expected_units=units,
            first_workers=1 if early.is_automatic else units,
            worker=(programs.worker_command(self.folder), list(self.worker_environ.items()), cwd),
            root_keeper=hosted.root_keeper(cwd),
            folder=self.folder,
            home=self.folder,
            collect_timeout=early.deadlines.collect_timeout,
            # Python's start is all computing, so its CPU time says how long ago that was.
            age=time.process_time() if program.is_pytest_itself(config) else 0.0,
        )

    def set_deadlines(self, settings: Settings) -> None:
        """Sets the deadlines of the controller itself."""
        session, collect = settings.deadlines.session_timeout, settings.deadlines.collect_timeout
        self.supervision.set_deadlines(session, collect, settings.exit_limit, settings.grace)

    def follow_single_worker(self, args: list[str]) -> None:
        """Waits until the only worker is configured, and takes its configuration over."""
        # pytest imports this as it configures, when the worker would have to wait for it.
        importlib.import_module("pdb")
        message, self.early_events = await_configuration(self.engine, self.wakeups)
        if isinstance(message, StartFailed):
            # Loading the conftests here shows the error as pytest does.
            self.close()
            self.is_single, self.early_events = False, []
            return
        self._config.stash[single.IS_FIRST_WORKER] = False
        self.single = SingleController(self._config, args, message)
        self._config.pluginmanager.register(self.single)

    def close(self) -> None:
        if self.is_started:
            self.is_started = False
            self.engine.close()
            self.wakeups.close()
            self.waker.close()
            shutil.rmtree(self.folder, ignore_errors=True)

    def note_conftests_loaded(self) -> None:
        self._loaded_environ = dict(os.environ)

    def environ_changes(self) -> dict[str, str | None]:
        """What the controller's hooks set for the workers. Those do their own imports' changes."""
        before, now = self._loaded_environ, os.environ
        return {
            name: now.get(name) for name in {*before, *now} if now.get(name) != before.get(name)
        }

    def _describe_invocation(self) -> Invocation:
        given, main = self._config.invocation_params, vars(sys.modules["__main__"])
        started_as = main.get("__file__"), getattr(main.get("__spec__"), "name", None)
        identity = {"PYTEST_WARDEN_WORKER": "1"}
        if not self.is_single:
            identity["PYTEST_XDIST_WORKER_COUNT"] = str(self._early.workers)
            identity["PYTEST_XDIST_TESTRUNUID"] = self.run_id
        return Invocation(
            args=[os.fspath(arg) for arg in given.args],
            plugins=[plugin for plugin in given.plugins or () if isinstance(plugin, str)],
            argv=list(sys.argv),
            orig_argv=sys.orig_argv,
            main=started_as if program.is_pytest_itself(self._config) else None,
            path=self._path,
            rootdir=str(self._config.rootpath),
            is_seed_ours=self._hash_seed is not None,
            is_single=self.is_single,
            coverage=self._coverage,
            identity=identity,
        )


def _allow_more_descriptors(config: pytest.Config) -> None:
    """Each worker takes six here. The root keeper is running, so tests keep the user's limit."""
    if sys.platform != "win32":
        import resource

        limits = soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = _DESCRIPTORS if hard == resource.RLIM_INFINITY else min(hard, _DESCRIPTORS)
        if 0 <= soft < wanted:
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
            config.add_cleanup(lambda: resource.setrlimit(resource.RLIMIT_NOFILE, limits))
