"""The network namespace, with only loopback, in which other projects' suites run."""

import fcntl
import os
import socket
import struct

UNSHARE = ["unshare", "--net", *(["--map-root-user"] if os.geteuid() else [])]


def bring_up_loopback() -> None:
    set_flags, up = 0x8914, 0x1
    with socket.socket() as control:
        fcntl.ioctl(control, set_flags, struct.pack("16sH22x", b"lo", up))
