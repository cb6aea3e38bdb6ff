"""Giving a worker its input, and the identity that plugins for xdist look for."""

from __future__ import annotations

import os
from typing import Any

from pytest_warden import _native
from pytest_warden.protocol import codec
from pytest_warden.protocol.inputs import WorkerInput
from pytest_warden.pytest_api import session as session_api
from pytest_warden.worker.state import WorkerState


def take_input(worker: WorkerState) -> None:
    """Reads the input that the controller has written. A fork of the template does so again."""
    config: Any = worker.config
    link, node = worker.link, worker.node
    path = _native.worker_file(link.folder, link.number, "input")
    given = codec.decode_as(WorkerInput, path.read_bytes())
    if node:
        given.workerinput["workercount"] = node.workers
        base_temp = os.path.join(node.temp, f"popen-gw{link.number}")
        given = given._replace(base_temp=base_temp, log_file=None, workers=node.workers)
    worker.input = given
    worker.has_input = True
    if worker.is_single:
        config.option.testrunuid = given.workerinput["testrunuid"]
        return
    if hasattr(config, "workerinput"):
        config.workerinput.update(given.workerinput)
    else:
        config.workerinput, config.workeroutput = given.workerinput, {}
    os.environ["PYTEST_XDIST_WORKER"] = given.workerinput["workerid"]
    os.environ["PYTEST_XDIST_WORKER_COUNT"] = str(given.workerinput["workercount"])
    session_api.move_base_temp(config, given.base_temp)


def apply_environ(changes: dict[str, str | None]) -> None:
    for name, value in changes.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value
