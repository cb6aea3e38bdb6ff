"""A client that runs as another user, and the ports on which a run's own processes listen."""

import contextlib
import os
import subprocess
import sys
from pathlib import Path

from harness import WAIT_TIMEOUT, children
from needs import OTHER_USER

# The user changes after the imports, because that user may be unable to read this Python.
CLIENT = f"""
import contextlib, os, socket, sys
os.setuid({OTHER_USER})
with socket.socket() as connection, contextlib.suppress(ConnectionResetError, BrokenPipeError):
    connection.connect(("127.0.0.1", int(sys.argv[1])))
    connection.sendall(sys.stdin.buffer.read())
    while received := connection.recv(4096):
        sys.stdout.buffer.write(received)
"""


def answer_to_another_user(port, request):
    """Send `request` as another user, and return all that comes until the server disconnects."""
    command = [sys.executable, "-c", CLIENT, str(port)]
    return subprocess.check_output(command, input=request, timeout=WAIT_TIMEOUT)


def listening_ports(pid):
    """Return the TCP ports on which a process and its descendants listen, each with its process."""
    tables = [Path(f"/proc/net/{name}") for name in ("tcp", "tcp6")]
    rows = [row.split() for t in tables if t.exists() for row in t.read_text().splitlines()[1:]]
    listening = {f"socket:[{row[9]}]": int(row[1][-4:], 16) for row in rows if row[3] == "0A"}
    ports, processes = {}, [pid]
    for process in processes:
        processes += children(process)
        for descriptor in Path(f"/proc/{process}/fd").iterdir():
            with contextlib.suppress(FileNotFoundError, KeyError):
                ports[listening[os.readlink(descriptor)]] = process
    return ports
