"""Workers as plugins written for xdist know them, and what each worker is told at its start."""

from __future__ import annotations

import dataclasses
import os
import sys
from types import SimpleNamespace
from typing import Any

import pytest

from pytest_warden import run_folder, wire
from pytest_warden.compat import xdist
from pytest_warden.controller.launch import Launch
from pytest_warden.private import capture, session, terminal
from pytest_warden.settings import Settings

_FOR_WORKERS = (*("workers", "dist", "grace", "timeout", "exit_limit", "quarantine", "record"),)


@dataclasses.dataclass
class Attempt:
    test: int
    nodeid: str
    location: tuple[str, int | None, str]
    number: int
    began: float
    # By phase: reports that have gone through the hooks, and reports that have not.
    logged: dict[str, pytest.TestReport] = dataclasses.field(default_factory=dict)
    unlogged: dict[str, pytest.TestReport] = dataclasses.field(default_factory=dict)
    # The fields that its quiet reports share, and the latest of those.
    common: dict[str, Any] = dataclasses.field(default_factory=dict)
    quiet: pytest.TestReport | None = None


class Node:
    workeroutput: dict[str, Any]

    def __init__(
        self, config: pytest.Config, number: int, name: str, workerinput: dict[str, Any]
    ) -> None:
        self.config = config
        self.number = number
        self.workerinput = {**workerinput, "workerid": name}
        spec = xdist.spec(name)
        self.workerinfo = {
            "id": name,
            "spec": spec,
            "version": sys.version,
            "version_info": tuple(sys.version_info),
            "sysplatform": sys.platform,
            "platform": sys.platform,
            "executable": sys.executable,
            "cwd": os.fspath(config.invocation_params.dir),
        }
        info = SimpleNamespace(**self.workerinfo)
        self.gateway = SimpleNamespace(id=name, spec=spec, _rinfo=lambda: info)
        self.nodemanager = SimpleNamespace(roots=[], testrunuid=workerinput["testrunuid"])
        terminal.hide_worker_line(self)

        self.attempt: Attempt | None = None
        self.is_condemned = False
        self.is_ready = False
        self.importing: str | None = None
        self.start_error = ""
        self.owed_teardowns: list[str] = []

    def __repr__(self) -> str:
        return f"<Node {self.gateway.id}>"


class Nodes(dict[int, Node]):
    def __init__(
        self, config: pytest.Config, launch: Launch, settings: Settings, debug: object
    ) -> None:
        self._config, self._launch, self._settings = config, launch, settings
        self._base_temp = session.base_temp(config)
        self._workerinput = {
            "workercount": settings.workers,
            "testrunuid": launch.run_id,
            "mainargv": list(sys.argv),
        }
        writer = config.get_terminal_writer() if terminal.reporter(config) else None
        # For each set-up of a fixture that workers are to fail at once: its deadline, and why.
        self.given_up: dict[str, tuple[float | None, str]] = {}
        self._shared = {
            **{name: getattr(settings, name) for name in _FOR_WORKERS},
            "debug": debug,
            "shard": settings.shard and (settings.shard.number, settings.shard.count),
            "environ": launch.environ_changes(),
            "width": writer.fullwidth if writer else 80,
            "log_file": _share_log_file(config),
            "color": writer and ("yes" if writer.hasmarkup else "no"),
            "given_up": self.given_up,
        }

    def configure(self, number: int, name: int) -> None:
        node = self[number] = Node(self._config, number, f"gw{name}", self._workerinput)
        self._config.hook.pytest_xdist_newgateway(gateway=node.gateway)
        self._config.hook.pytest_configure_node(node=node)
        single = self._launch.single
        base_temp = self._base_temp and str(
            self._base_temp / ("" if single else f"popen-gw{number}")
        )
        given = {**self._shared, "workerinput": node.workerinput, "basetemp": base_temp}
        # The earlier reports are plain already, and may be many.
        given = wire.plain(given, 1 << 28) | (single.input_for(node) if single else {})
        path = run_folder.worker_file(self._launch.folder, number, "input")
        path.write_bytes(wire.pack(given))
        self._launch.engine.configured(number)


def _share_log_file(config: pytest.Config) -> str | None:
    handler = capture.log_file_handler(config)
    if handler is None or handler.baseFilename == os.path.abspath(os.devnull):
        return None
    path: str = getattr(handler.stream, "name", handler.baseFilename)
    if former := handler.setStream(open(path, "a", encoding="utf-8")):  # noqa: SIM115
        former.close()
    return path
