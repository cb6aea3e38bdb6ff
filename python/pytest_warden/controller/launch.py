"""Starting the engine and its first worker, with the whole of the user's invocation."""

from __future__ import annotations

import contextlib
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest

from pytest_warden import _native, hosted, run_folder, single, wire
from pytest_warden.compat import coverage_run
from pytest_warden.controller import discovery, early_fork, program
from pytest_warden.controller.supervision import Supervision
from pytest_warden.settings import Settings
from pytest_warden.shards import wishes as shard_wishes
from pytest_warden.single.controller import SingleController, await_configuration
from pytest_warden.worker import boot

_DESCRIPTORS = 10_000
_WORKER = """\
import marshal, sys
with open(sys.argv[1], "rb") as file:
    invocation = marshal.load(file)
sys.path[:] = invocation["path"]
from pytest_warden.worker.boot import main
main(invocation, sys.argv[2])
"""


class Launch:
    """Made before the conftests load, while the process is still as the user started it."""

    engine: _native.Engine
    mailbox: _native.Mailbox
    worker_environ: dict[str, str]
    recording: _native.Recording
    folder: Path
    bell: socket.socket
    bell_push: socket.socket

    def __init__(self, config: pytest.Config, early: Settings) -> None:
        self.supervision = Supervision(config)
        self.set_deadlines(early)
        self.is_started = self.is_single = False
        self.single: SingleController | None = None
        # What the engine has said before the session began.
        self.early_events: list[tuple[Any, ...]] = []
        self.run_id = (
            getattr(config.known_args_namespace, "testrunuid", None) or os.urandom(16).hex()
        )
        self._config, self._early = config, early
        self._environ = dict(os.environ)
        self._path = path_before_pytest(config)
        self._loaded_environ = self._environ
        self.coverage = coverage_run.running()
        # None if the user has set one.
        self.hash_seed: str | None = None
        if self._environ.get("PYTHONHASHSEED", "random") in ("", "random"):
            drawn = str(int.from_bytes(os.urandom(4), "big") or 1)
            self.hash_seed = shard_wishes.HASH_SEED if early.shard else drawn

    def start(self, is_early: bool) -> boot.Arrival | None:
        """Returns an arrival in each worker that is forked from here, and ``None`` here.

        ``is_early`` says that no conftest has been loaded.
        """
        config, start, order = self._config, self._early.start, self._early.order
        self.is_single = is_early and not self._early.is_parallel
        invocation = self.invocation = self._invocation()
        # A fork would have this process's seed.
        needs_new_process = (self._early.shard and self.hash_seed) or self._early.cluster
        origin = None
        if early_fork.is_chosen(config, is_early and start != "spawn" and not needs_new_process):
            forked = early_fork.fork(config, invocation)
            if isinstance(forked, boot.Arrival):
                return forked
            origin = forked

        self.folder = Path(
            tempfile.mkdtemp(prefix="pytest-warden-", dir=(order or {}).get("folder"))
        )
        self.bell, self.bell_push = socket.socketpair()
        self.bell_push.setblocking(False)
        (self.folder / run_folder.INVOCATION).write_bytes(wire.pack(invocation))
        environ = self.worker_environ = {**self._environ, **invocation["identity"]}
        if self.hash_seed:
            environ["PYTHONHASHSEED"] = self.hash_seed
        folder = config.invocation_params.dir
        most = _native.logical_cpus() * 2 if self._early.is_automatic else self._early.workers
        units = (
            most
            if most == 1
            else discovery.expected_units(config, self._early.dist != "test", most)
        )
        launch = {
            "start": start,
            "is_single": self.is_single,
            "expected_units": units,
            "first_workers": 1 if self._early.is_automatic else units,
            "worker": (worker_command(self.folder), list(environ.items()), folder),
            "root_keeper": hosted.root_keeper(folder),
            "folder": self.folder,
            "home": self.folder,
            "collect_timeout": self._early.collect_timeout,
            # Python's start is all computing, so this is how long ago it was.
            "age": time.process_time() if program.is_pytest_itself(config) else 0.0,
        }
        bell = self.bell_push.dup().detach()
        if cluster := self._early.cluster:
            self.engine, self.mailbox = _native.start_hub(launch, cluster.patience, bell)
        else:
            self.engine = _native.Engine(launch, origin, bell)
        _allow_more_descriptors(config)
        self.supervision.start(self._early.leaks)
        self.is_started = True
        config.add_cleanup(self.close)
        return None

    def set_deadlines(self, settings: Settings) -> None:
        self.supervision.set_deadlines(
            settings.session_timeout, settings.collect_timeout, settings.exit_limit, settings.grace
        )

    def follow_single_worker(self, args: list[str]) -> None:
        """Waits until the only worker is configured, and takes its configuration over."""
        word, data = await_configuration(self)
        if word == "start failed":
            # Loading the conftests here shows the error as pytest does.
            self.close()
            self.is_single, self.early_events = False, []
            return
        self._config.stash[single.IS_FIRST_WORKER] = False
        self.single = SingleController(self._config, args, word, data)
        self._config.pluginmanager.register(self.single)

    def close(self) -> None:
        if self.is_started:
            self.is_started = False
            self.recording = self.engine.recording()
            self.engine.close()
            self.bell.close()
            self.bell_push.close()
            shutil.rmtree(self.folder, ignore_errors=True)

    @contextlib.contextmanager
    def loading_conftests(self) -> Iterator[None]:
        yield
        self._loaded_environ = dict(os.environ)

    def environ_changes(self) -> dict[str, str | None]:
        """What the controller's hooks set for the workers. Those do their own imports' changes."""
        before, now = self._loaded_environ, os.environ
        return {
            name: now.get(name) for name in {*before, *now} if now.get(name) != before.get(name)
        }

    def _invocation(self) -> dict[str, Any]:
        given, main = self._config.invocation_params, vars(sys.modules["__main__"])
        started_as = main.get("__file__"), getattr(main.get("__spec__"), "name", None)
        for_xdist = {
            "PYTEST_XDIST_WORKER_COUNT": str(self._early.workers),
            "PYTEST_XDIST_TESTRUNUID": self.run_id,
        }
        return {
            "args": [os.fspath(arg) for arg in given.args],
            "plugins": [plugin for plugin in given.plugins or () if isinstance(plugin, str)],
            "argv": list(sys.argv),
            "orig_argv": sys.orig_argv,
            "program": program.is_pytest_itself(self._config) and started_as,
            "path": self._path,
            "rootdir": str(self._config.rootpath),
            "seed_is_ours": self.hash_seed is not None,
            "is_single": self.is_single,
            "coverage": coverage_run.settings_of(self.coverage),
            "identity": {"PYTEST_WARDEN_WORKER": "1", **({} if self.is_single else for_xdist)},
        }


def python_command(code: str) -> list[str]:
    """With the flags of this interpreter."""
    flags: list[str] = subprocess._args_from_interpreter_flags()  # type: ignore[attr-defined]
    return [sys.executable, *flags, "-c", code]


def worker_command(folder: Path) -> list[str]:
    return [*python_command(_WORKER), str(folder / run_folder.INVOCATION)]


def path_before_pytest(config: pytest.Config) -> list[str]:
    added = [str(folder) for folder in config.getini("pythonpath")]
    path = [os.fspath(entry) for entry in sys.path]
    return path[len(added) :] if path[: len(added)] == added else path


def _allow_more_descriptors(config: pytest.Config) -> None:
    """Each worker takes six here. The root keeper is running, so tests keep the user's limit."""
    if sys.platform != "win32":
        import resource

        limits = soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = _DESCRIPTORS if hard == resource.RLIM_INFINITY else min(hard, _DESCRIPTORS)
        if 0 <= soft < wanted:
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
            config.add_cleanup(lambda: resource.setrlimit(resource.RLIMIT_NOFILE, limits))
