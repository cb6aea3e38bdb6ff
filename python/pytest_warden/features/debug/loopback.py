"""A client for the loopback servers of the engine and the MCP server."""

from __future__ import annotations

import contextlib
import json
import socket


class LoopbackClient:
    """A connection that carries one JSON value on each line. ``key`` is ``PORT:TOKEN``."""

    def __init__(self, key: str) -> None:
        port, _, token = key.partition(":")
        # The C type, because a test may have replaced the class with one that blocks the network.
        self._socket = socket.SocketType(socket.AF_INET, socket.SOCK_STREAM)
        self._socket.settimeout(None)
        self._unread = bytearray()
        with contextlib.suppress(OSError):
            self._socket.connect(("127.0.0.1", int(port)))
            self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self._socket.sendall(f"{token}\n".encode())

    def send(self, value: object) -> None:
        """Ignores errors. The next ``receive`` shows whether the server is gone."""
        text = json.dumps(value, ensure_ascii=False)
        with contextlib.suppress(OSError):
            self._socket.sendall(f"{text}\n".encode(errors="replace"))

    def receive(self, timeout: float | None = None) -> object:
        """``None`` once the other side is gone, or has been silent for too long."""
        with contextlib.suppress(OSError):
            self._socket.settimeout(timeout)
            while b"\n" not in self._unread and (more := self._socket.recv(1 << 16)):
                self._unread += more
        line, ended, self._unread = self._unread.partition(b"\n")
        return json.loads(line) if ended else None

    def close(self) -> None:
        self._socket.close()
