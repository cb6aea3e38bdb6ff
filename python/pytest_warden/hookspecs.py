"""Hooks between the core and ``compat``. They are not public."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from types import FrameType

    from pytest_warden.controller.losses import Loss
    from pytest_warden.controller.nodes import Node
    from pytest_warden.worker.session import Worker


@pytest.hookspec
def pytest_warden_worker_configure(config: pytest.Config, worker: Worker) -> None:
    """In a worker, with its options parsed, just before ``pytest_configure``."""


@pytest.hookspec(firstresult=True)
def pytest_warden_fork_obstacle(config: pytest.Config) -> str | None:
    """In a worker that gives its fingerprint: a reason not to fork."""


@pytest.hookspec
def pytest_warden_condemned(item: pytest.Item) -> None:
    """In a worker, as its test is interrupted for outrunning a deadline."""


@pytest.hookspec
def pytest_warden_hung(item: pytest.Item, frame: FrameType | None) -> None:
    """In a worker, just before that, while the test still stands at ``frame``."""


@pytest.hookspec
def pytest_warden_snapshot(report: pytest.TestReport, snapshot: dict[str, Any]) -> None:
    """In the controller, for each failure, if snapshots are taken."""


@pytest.hookspec
def pytest_warden_held(text: str) -> None:
    """In the controller, with the line that says where to attach a debugger."""


@pytest.hookspec
def pytest_warden_inspected(node: Node, processes: list[Any], stacks: bool) -> None:
    """In the controller, when the dashboard looks at a running test."""


@pytest.hookspec
def pytest_warden_on_cluster() -> None:
    """In the controller, before any worker starts, if the workers' files will not be here."""


@pytest.hookspec
def pytest_warden_between_tests() -> None:
    """In a worker, before each test: what is not on disk after this is lost if that is killed."""


@pytest.hookspec
def pytest_warden_note(node: Node, name: str, data: Any) -> None:
    """In the controller, for each ``Worker.tell`` of a name that the core does not know."""


@pytest.hookspec
def pytest_warden_planned(session: pytest.Session) -> None:
    """In the controller, once ``session.testscollected`` is known."""


@pytest.hookspec
def pytest_warden_lost(node: Node, report: pytest.TestReport, reported: bool, loss: Loss) -> None:
    """In the controller, for a test that went down with its worker.

    ``reported`` says whether the worker lived to run its own hooks for the test.
    """
