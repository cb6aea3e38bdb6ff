"""Handing this process's terminal to another, which did not inherit it."""

from __future__ import annotations

import contextlib
import os
import sys
import threading
from multiprocessing import ProcessError, reduction
from multiprocessing.connection import Client, Listener

if sys.platform == "win32":
    import msvcrt

    _to_handle = msvcrt.get_osfhandle

    def _to_fd(handle: int) -> int:
        return msvcrt.open_osfhandle(handle, 0)

else:
    _to_handle = _to_fd = int

# The address of the listener, and the secret that authenticates a client.
Key = tuple[str, bytes]


def offer(fds: list[int]) -> Key:
    """Serves copies of the descriptors to any holder of the key, until this process ends."""
    secret = os.urandom(16)
    listener = Listener(authkey=secret)

    def serve() -> None:
        while True:
            with (
                contextlib.suppress(OSError, EOFError, ProcessError),
                listener.accept() as receiver,
            ):
                pid = receiver.recv()
                for fd in fds:
                    reduction.send_handle(receiver, _to_handle(fd), pid)

    threading.Thread(target=serve, name="warden-terminal", daemon=True).start()
    return str(listener.address), secret


def take(key: Key) -> list[int]:
    """Receives the offered standard input, output and error."""
    with Client(key[0], authkey=key[1]) as sender:
        sender.send(os.getpid())
        return [_to_fd(reduction.recv_handle(sender)) for _ in range(3)]
