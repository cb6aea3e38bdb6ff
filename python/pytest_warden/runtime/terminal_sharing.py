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

    _to_handle, _to_fd = msvcrt.get_osfhandle, lambda handle: msvcrt.open_osfhandle(handle, 0)
else:
    _to_handle = _to_fd = int

# The address, and the secret that opens it.
Key = tuple[str, bytes]


def offer(fds: list[int]) -> Key:
    """The offer stands for as long as this process lives."""
    secret = os.urandom(16)
    listener = Listener(authkey=secret)

    def serve() -> None:
        while True:
            with contextlib.suppress(OSError, EOFError, ProcessError), listener.accept() as taker:
                pid = taker.recv()
                for fd in fds:
                    reduction.send_handle(taker, _to_handle(fd), pid)

    threading.Thread(target=serve, name="warden-terminal", daemon=True).start()
    return str(listener.address), secret


def take(key: Key) -> list[int]:
    """Standard input, output and error."""
    with Client(key[0], authkey=key[1]) as giver:
        giver.send(os.getpid())
        return [_to_fd(reduction.recv_handle(giver)) for _ in range(3)]
