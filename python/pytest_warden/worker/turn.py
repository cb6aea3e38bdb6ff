"""The first worker loads the conftests beside the controller, but changes nothing before it.

A conftest that clears a folder or builds a file at import is safe to run twice in a row, as under
xdist, but not twice at once.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from typing import Any

from pytest_warden import _native
from pytest_warden.worker import audit

_CHANGES = {
    "os.mkdir",
    "os.remove",
    "os.rename",
    "os.rmdir",
    "os.symlink",
    "os.link",
    "os.system",
    "os.posix_spawn",
    "os.fork",
    "shutil.rmtree",
    "subprocess.Popen",
    "socket.bind",
    "socket.connect",
    "sqlite3.connect",
}
WRITING = os.O_WRONLY | os.O_RDWR


class Turn:
    def __init__(self, link: _native.Link) -> None:
        self._link: _native.Link | None = link
        self._stop_listening: Callable[[], None] = lambda: None

    def hold_changes(self) -> None:
        if self._link:
            self._stop_listening = audit.listen(self._audit)

    def wait(self) -> None:
        """Returns once the controller is configured."""
        self._stop_listening()
        link, self._link = self._link, None
        if link:
            link.await_reply()

    def _audit(self, event: str, args: tuple[Any, ...]) -> None:
        if event in _CHANGES or (event == "open" and args[2] & WRITING):
            # Bytecode is written to a private name and renamed, which is safe at any time.
            caller = sys._getframe(1).f_globals.get("__name__", "")
            bytecode = caller.startswith(("importlib", "_pytest")) or "__pycache__" in str(args[:1])
            if not bytecode:
                self.wait()
