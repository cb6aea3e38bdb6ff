"""In the controller: a task on each of Dask's workers, and the hub's frames to and from them."""

from __future__ import annotations

import collections
import contextlib
import dataclasses
import functools
import itertools
import logging
import os
import sys
import threading
from collections.abc import Callable
from importlib.metadata import version
from typing import Any

import pytest
from distributed import Client, Queue

from pytest_warden import _native
from pytest_warden.features.cluster.settings import Cluster

# _VERSIONS and _HOST are sent as text for eval. A pickled function would not load under another
# Python, and the scheduler would have to import this package.
_VERSIONS = """[
    "Python %d.%d" % __import__("sys").version_info[:2],
    *(
        "%s %s" % (name, next((d.version for d in __import__("importlib.metadata", fromlist="_")
        .distributions(name=name)), "not installed"))
        for name in ("pytest", "pytest-warden")
    ),
]"""
_HOST = "__import__('pytest_warden.features.cluster.task', fromlist='_').host(**given)"
_DISCOVERY_SECONDS = 0.5
_CLOSE_SECONDS = 2
_MAX_REJOINS = 3
# A node waits when the controller is this many frames behind.
_BACKLOG = 2000


@dataclasses.dataclass
class _Node:
    """A Dask worker that is being used as a node, with its task and its incoming queue."""

    address: str
    future: Any = None
    queue: Any = None


class DaskTransport:
    """Finds Dask's workers, starts a node on each, and carries frames to and from the hub."""

    def __init__(self, cluster: Cluster, hub: _native.HubConnection, bundle: bytes) -> None:
        self._cluster, self._hub, self._bundle = cluster, hub, bundle
        logging.getLogger("distributed").setLevel(logging.CRITICAL)
        try:
            self._client = Client(cluster.address, timeout=cluster.timeout, set_as_default=False)
            self._up = Queue(f"warden-{os.urandom(16).hex()}", self._client, maxsize=_BACKLOG)
        except (OSError, TypeError, ValueError, RuntimeError) as error:
            text = f"cannot connect to {cluster.address}: {error.__cause__ or error}"
            raise pytest.UsageError(f"--warden-cluster: {text}") from None
        own = [f"{name} {version(name)}" for name in ("pytest", "pytest-warden")]
        self._versions = ["Python {}.{}".format(*sys.version_info), *own]
        self._nodes: list[_Node] = []
        # Node numbers by address, of the Dask workers that are in use or must not be used again.
        self._known: dict[str, int] = {}
        self._joins: collections.Counter[str] = collections.Counter()
        # Tasks that no worker can run, and the number of the next one.
        self._waiting: list[Any] = []
        self._task_numbers = itertools.count()
        self._closing = threading.Event()
        self._threads = [self._start_thread(work) for work in (self._send, self._receive)]

    def start(self) -> None:
        self._start_thread(self._discover_workers)

    def _start_thread(self, work: Callable[[], None]) -> threading.Thread:
        def guarded() -> None:
            try:
                work()
            except Exception as error:
                self._hub.abort(f"the connection to {self._cluster.address} failed: {error!r}")

        thread = threading.Thread(target=guarded, name="warden-carrier", daemon=True)
        thread.start()
        return thread

    def _submit(self, address: str, source: str, **given: object) -> Any:
        return self._client.submit(eval, source, {"given": given}, workers=[address], pure=False)

    def _discover_workers(self) -> None:
        while True:
            scheduler = self._client.scheduler
            workers = self._client.sync(scheduler.identity, n_workers=-1)["workers"]
            for address in workers.keys() - self._known.keys():
                self._add_node(address, workers[address]["name"])
            for address in self._known.keys() - workers.keys():
                if (number := self._known.pop(address, None)) is not None:
                    self._hub.gone(number, "its Dask worker has left")
            self._show_demand()
            if self._closing.wait(_DISCOVERY_SECONDS):
                return

    def _show_demand(self) -> None:
        """An adaptive cluster scales by the tasks that wait, so keeps some for the work left."""
        wanted = self._hub.demand()
        del self._waiting[wanted:]
        if numbers := list(itertools.islice(self._task_numbers, wanted - len(self._waiting))):
            keys = [("warden_demand", self._up.name, number) for number in numbers]
            self._waiting += self._client.map(int, numbers, key=keys, resources={self._up.name: 1})

    def _add_node(self, address: str, name: object) -> None:
        number = self._known[address] = len(self._nodes)
        self._nodes.append(node := _Node(address))
        self._joins[address] += 1
        self._hub.found(number, address if name == address else f"{name} ({address})")
        node.future = self._submit(address, _VERSIONS)
        node.future.add_done_callback(functools.partial(self._start_node, number))

    def _start_node(self, number: int, probe: Any) -> None:
        node = self._nodes[number]
        if node.future is None or self._has_failed(number, probe):
            return
        for theirs, ours in zip(probe.result(), self._versions, strict=True):
            if theirs != ours:
                self._hub.refused(number, f"it has {theirs}, not {ours}")
                return
        node.queue = Queue(f"{self._up.name}-{number}", self._client)
        node.queue.put({"bundle": self._bundle})
        names = {"up": self._up.name, "down": node.queue.name}
        timeout = self._cluster.timeout
        node.future = self._submit(node.address, _HOST, number=number, timeout=timeout, **names)
        node.future.add_done_callback(functools.partial(self._has_failed, number))

    def _has_failed(self, number: int, future: Any) -> bool:
        if future.status == "error":
            self._hub.gone(number, repr(future.exception()))
        return bool(future.status != "finished")

    def _receive(self) -> None:
        while not self._closing.is_set():
            for number, frame in [self._up.get(), *self._up.get(batch=True)]:
                if isinstance(frame, bytes):
                    self._hub.frame(number, frame)
                elif frame:
                    self._hub.gone(number, frame)

    def _send(self) -> None:
        while outgoing := self._hub.next_outgoing():
            # The content is a frame, or else whether the dismissed node may join again.
            number, content = outgoing
            node = self._nodes[number]
            if isinstance(content, bytes):
                node.queue.put(content)
                continue
            # Without a reference to its future, Dask will not run the task again.
            node.future = None
            if node.queue:
                node.queue.put(None)
            if content and self._joins[node.address] <= _MAX_REJOINS:
                self._known.pop(node.address, None)

    def close(self) -> None:
        """Call this once the hub has ended."""
        self._closing.set()
        # In a thread, because the scheduler enforces Dask's timeouts and may itself be frozen.
        self._start_thread(self._close_queues).join(_CLOSE_SECONDS)
        with contextlib.suppress(Exception):
            self._client.close(timeout=_CLOSE_SECONDS)

    def _close_queues(self) -> None:
        self._threads[0].join()
        self._up.put((0, None))
        self._threads[1].join()
        for queue in (self._up, *(node.queue for node in self._nodes if node.queue)):
            queue.close()
