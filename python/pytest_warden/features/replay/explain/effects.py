"""In a step: noticing the files, ports and programs that a test uses, and protecting the files."""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Callable
from os.path import abspath, isdir, islink, lexists, realpath
from pathlib import Path
from types import FrameType
from typing import Any

from pytest_warden import _native
from pytest_warden.runtime import audit

TEMP, JOURNAL = "tmp", "journal"
# The resource that stands for whatever a child process may do.
PROGRAM = "a program"
_NEVER = ("__pycache__", "/dev/", "/proc/", "/sys/", ".hypothesis")
# After one of these calls, a test holds a port, a lock or a file's contents.
_TAKING = frozenset(("listen", "flock", "lockf", "close", "__exit__", "flush", "commit"))


class Effects:
    """Calls ``on_use`` with each resource, and whether the test takes or changes it."""

    def __init__(
        self, rootdir: Path, shared: Path, own: Path, on_use: Callable[[str, bool], None]
    ) -> None:
        self._on_use, self._journal = on_use, shared / JOURNAL
        self._root, self._temp = f"{rootdir}{os.sep}", f"{shared / TEMP}{os.sep}"
        self._own = f"{own.parent}{os.sep}"
        self._has_taken = self._is_taking = False
        events = ("open", "sqlite3.connect", "socket.bind", "socket.connect", "os.fork")
        audit.listen((*events, *audit.CHANGING, *audit.SPAWNING), self._on_event)

    def _on_event(self, event: str, args: tuple[Any, ...]) -> None:
        if event == "open":
            path, writes = audit.as_path(args[0]), bool(args[2] & (audit.WRITING | os.O_CREAT))
            if writes and path and "\0" not in path and islink(path):
                path = realpath(path)
            self._use_file(path, writes, is_destroyed=bool(args[2] & os.O_TRUNC))
        elif event == "sqlite3.connect":
            path = (audit.as_path(args[0]) or "").removeprefix("file:").partition("?")[0]
            for suffix in ("-journal", "-wal", "-shm", "") if path not in ("", ":memory:") else ():
                self._use_file(path + suffix, True, is_named=not suffix)
        elif event in audit.CHANGING:
            for changed in audit.changed_paths(event, args):
                # mkdir or chmod of a folder that exists changes none of its files.
                replaces = event in audit.REPLACING
                self._use_file(changed, replaces or not isdir(changed), is_destroyed=replaces)
        elif not event.startswith("socket."):
            self._on_use(PROGRAM, True)
        elif type(args[1]) is not tuple:
            self._use_file(audit.as_path(args[1]), True)
        elif len(args[1]) > 1 and args[1][1]:
            self._take(f"port {args[1][1]}")

    def _use_file(
        self, given: str | None, is_changed: bool, is_named: bool = True, is_destroyed: bool = False
    ) -> None:
        path = abspath(given) if given and "\0" not in given else _NEVER[0]
        is_temporary = path.startswith(self._temp)
        if (path.startswith(self._own) and not is_temporary) or any(it in path for it in _NEVER):
            return
        is_projects = path.startswith(self._root)
        # Another program may be adding to a file that exists elsewhere.
        if is_changed and (is_temporary or is_projects or is_destroyed or not lexists(path)):
            _native.journal_protect(self._journal, Path(path))
        if not is_named:
            return
        if is_changed:
            self._take(f"file {self.name_of(path)}")
        elif not path.endswith((".py", ".so")):
            self._on_use(f"file {self.name_of(path)}", False)

    def name_of(self, path: str) -> str:
        if path.startswith(self._temp):
            return f"$TMPDIR/{path.removeprefix(self._temp)}"
        return path.removeprefix(self._root)

    def _take(self, resource: str) -> None:
        self._has_taken = self._is_taking = True
        self._on_use(resource, True)

    def pause_after(self, uses: int, pause: Callable[[], None]) -> None:
        """An audit event comes before its operation, so a profiler waits for its end."""

        def profile(_frame: FrameType, event: str, function: Any) -> None:
            nonlocal uses
            if event == "c_return" and self._has_taken and uses > 0:
                is_use, self._is_taking = self._is_taking or function.__name__ in _TAKING, False
                uses -= is_use
                if is_use and not uses:
                    pause()

        threading.setprofile(profile)
        sys.setprofile(profile)
