"""What the controller knows about each worker, in the form that plugins for xdist expect."""

from __future__ import annotations

import dataclasses
import os
import sys
from types import SimpleNamespace
from typing import Any

import pytest

from pytest_warden.protocol.messages import Location
from pytest_warden.pytest_api import terminal


@dataclasses.dataclass
class Attempt:
    """The reports of one attempt at a test, as far as they have come."""

    test: int
    nodeid: str
    location: Location
    number: int
    began: float
    # By phase: reports that have gone through the hooks, and reports that have not.
    logged: dict[str, pytest.TestReport] = dataclasses.field(default_factory=dict)
    unlogged: dict[str, pytest.TestReport] = dataclasses.field(default_factory=dict)
    # The fields that its quiet reports share, and the latest of those reports.
    common: dict[str, Any] = dataclasses.field(default_factory=dict)
    quiet: pytest.TestReport | None = None


def execnet_spec(name: str) -> SimpleNamespace:
    """A worker as xdist's transport would describe it."""
    return SimpleNamespace(
        id=name, popen=True, chdir=None, python=None, ssh=None, socket=None, env={}, _spec="popen"
    )


class Node:
    """One worker. xdist's hooks call that a node, which has nothing to do with a cluster's."""

    workeroutput: dict[str, Any]

    def __init__(
        self, config: pytest.Config, number: int, name: str, workers: int, run_id: str
    ) -> None:
        self.config = config
        self.number = number
        self.workerinput: dict[str, Any] = {
            "workercount": workers,
            "testrunuid": run_id,
            "mainargv": list(sys.argv),
            "workerid": name,
        }
        spec = execnet_spec(name)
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
        self.nodemanager = SimpleNamespace(roots=[], testrunuid=run_id)
        terminal.hide_worker_line(self)

        # Its latest attempt, which stays here once it has ended.
        self.attempt: Attempt | None = None
        self.is_terminating = False
        self.is_ready = False
        # The test file that it has last begun to import.
        self.importing: str | None = None
        self.start_error = ""

    def __repr__(self) -> str:
        return f"<Node {self.gateway.id}>"
