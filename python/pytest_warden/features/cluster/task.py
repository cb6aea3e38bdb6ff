"""On a Dask worker: the task that starts a node's process, and passes its frames on.

The pool is in a process of its own, so that the pool can still end its process trees if the Dask
worker is killed or frozen.
"""

from __future__ import annotations

import contextlib
import struct
import subprocess
import sys
import tempfile
import threading
from typing import IO

from distributed import Queue, get_client, get_worker

_LENGTH = struct.Struct("<I")


def host(number: int, up: str, down: str, timeout: float) -> None:
    client, worker = get_client(), get_worker()
    to_hub, from_hub = Queue(up, client), Queue(down, client)
    with contextlib.closing(to_hub), contextlib.closing(from_hub), tempfile.TemporaryFile() as log:
        first = from_hub.get(timeout=timeout)
        # Anything else means that Dask is running this task a second time.
        if not isinstance(first, dict):
            return
        # The node gives up before the hub does, so that a test never runs in two places.
        args = [worker.local_directory, str(worker.state.nthreads), str(timeout * 2 / 3)]
        command = [sys.executable, "-m", "pytest_warden.features.cluster.node", *args]
        pipe = subprocess.PIPE
        with subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=log, bufsize=0) as node:
            assert node.stdin
            assert node.stdout
            thread_args = (from_hub, first["bundle"], node.stdin, timeout)
            threading.Thread(target=_forward_to_node, args=thread_args, daemon=True).start()
            with open(node.stdout.fileno(), "rb", closefd=False) as frames:
                while len(length := frames.read(_LENGTH.size)) == _LENGTH.size:
                    to_hub.put((number, frames.read(*_LENGTH.unpack(length))), timeout=timeout)
        log.seek(0)
        last_line = log.read().decode(errors="replace").strip().rpartition("\n")[2]
        ending = f"its process ended with exit code {node.returncode}. {last_line}".strip()
        to_hub.put((number, ending), timeout=timeout)


def _forward_to_node(queue: Queue, frame: bytes | None, node: IO[bytes], timeout: float) -> None:
    with contextlib.suppress(Exception), node, open(node.fileno(), "wb", closefd=False) as frames:
        while frame is not None:
            frames.write(_LENGTH.pack(len(frame)) + frame)
            frames.flush()
            frame = queue.get(timeout=timeout)
