"""Under ``--warden``, what ``run_once`` has set up lasts until the run's last test has ended."""

from __future__ import annotations

import contextlib
import traceback
from collections.abc import Callable
from typing import NamedTuple

from pytest_warden.controller.context import ControllerContext
from pytest_warden.controller.nodes import Node
from pytest_warden.features.run_once import owner
from pytest_warden.protocol.codec import Message, message
from pytest_warden.pytest_api.session import OutcomeException
from pytest_warden.worker.context import WorkerContext


@message("run_once teardown")
class Teardown(NamedTuple):
    """A worker has a teardown to run, or has run it."""

    key: str
    is_done: bool


def pytest_warden_worker_start(worker: WorkerContext) -> None:
    owner.in_worker = _WorkerOwner(worker)
    worker.config.pluginmanager.register(owner.in_worker)


def pytest_warden_controller_start(controller: ControllerContext) -> None:
    controller.config.pluginmanager.register(_PendingTeardowns(controller.warn))


class _WorkerOwner:
    """Keeps the teardowns of this worker's ``run_once`` functions until the tests are over."""

    def __init__(self, worker: WorkerContext) -> None:
        self._worker = worker
        self._teardowns: list[tuple[str, Callable[[], None]]] = []

    def setting_up(self) -> contextlib.AbstractContextManager[None]:
        if self._worker.is_in_tests_fork():
            return contextlib.nullcontext()
        return self._worker.sharing_processes()

    def defer(self, key: str, teardown: Callable[[], None]) -> None:
        if not self._worker.is_in_tests_fork():
            self._teardowns.append((key, teardown))
            self._worker.send(Teardown(key, is_done=False))

    def pytest_warden_tests_over(self, worker: WorkerContext) -> None:
        for key, teardown in reversed(self._teardowns):
            worker.begin_shared_teardown()
            try:
                teardown()
            except (Exception, OutcomeException):
                # A missed deadline is reported as the worker's loss.
                if not worker.is_terminating():
                    text = traceback.format_exc()
                    worker.report_fault(f"the teardown of run_once({key!r}) failed\n{text}")
            worker.send(Teardown(key, is_done=True))


class _PendingTeardowns:
    """Warns of each teardown that did not run because its worker was killed."""

    def __init__(self, warn: Callable[[str], None]) -> None:
        self._warn = warn
        self._keys: dict[Node, list[str]] = {}

    def pytest_warden_message(self, node: Node, message: Message) -> None:
        if isinstance(message, Teardown):
            keys = self._keys.setdefault(node, [])
            if message.is_done:
                keys.remove(message.key)
            else:
                keys.append(message.key)

    def pytest_testnodedown(self, node: Node) -> None:
        for key in self._keys.pop(node, []):
            self._warn(
                f"the teardown of run_once({key!r}) did not run: worker {node.number} was killed"
            )
