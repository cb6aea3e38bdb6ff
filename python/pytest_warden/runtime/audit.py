"""Watching what code does, through audit events, without replacing any function."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterable
from pathlib import PurePath
from typing import Any

from pytest_warden import _native

Handler = Callable[[str, tuple[Any, ...]], None]

# The events by which code changes something outside its process, apart from writing a file.
_OUTSIDE_CHANGES = (
    *("os.mkdir", "os.remove", "os.rename", "os.rmdir", "os.symlink", "os.link", "shutil.rmtree"),
    *("os.system", "os.posix_spawn", "os.fork", "subprocess.Popen"),
    *("socket.bind", "socket.connect", "sqlite3.connect"),
)
# For each event that changes a file: the positions of a path and of its dir_fd among the arguments.
REPLACING = {
    "os.rename": ((0, 2), (1, 3)),
    "os.remove": ((0, 1),),
    "os.rmdir": ((0, 1),),
    "shutil.rmtree": ((0, 1),),
    "os.symlink": ((1, 2),),
    "os.link": ((0, 2), (1, 3)),
}
# The same for the events that leave the files in an existing folder alone.
_TOUCHING = {
    "os.mkdir": ((0, 2),),
    "os.chmod": ((0, 2),),
    "os.chown": ((0, 3),),
    "os.utime": ((0, 3),),
    "os.truncate": ((0, 2),),
}
SPAWNING = ("subprocess.Popen", "os.posix_spawn", "os.system")
CHANGING = (*REPLACING, *_TOUCHING)
WRITING = os.O_WRONLY | os.O_RDWR
_ENCODING = sys.getfilesystemencoding()

_handlers: dict[str, list[Handler]] = {}
_wanted: dict[str, Handler] = {}
_hook: _native.AuditHook | None = None


def as_path(value: object) -> str | None:
    """``None`` for a descriptor, and for an object whose conversion would run a test's code."""
    if type(value) is bytes:
        return value.decode(_ENCODING, "surrogateescape")
    return str(value) if issubclass(type(value), (str, PurePath)) else None


def changed_paths(event: str, args: tuple[Any, ...]) -> list[str]:
    """The paths of an event in ``CHANGING``, except those that are relative to a descriptor."""
    positions = REPLACING.get(event) or _TOUCHING[event]
    plain = (at for at, dir_fd in positions if args[dir_fd : dir_fd + 1] in ((), (None,), (-1,)))
    return [path for at in plain if (path := as_path(args[at]))]


def _dispatch(event: str, args: tuple[Any, ...]) -> None:
    __tracebackhide__ = True
    for handler in tuple(_handlers[event]):
        handler(event, args)


def listen(events: Iterable[str], handler: Handler) -> Callable[[], None]:
    """Passes these events to the handler. Returns a function that stops that."""
    global _hook
    names = list(events)
    # Python cannot remove an audit hook, so there is only ever one.
    if _hook is None:
        _hook = _native.AuditHook(_wanted)
        sys.addaudithook(_hook)
    for name in names:
        _handlers.setdefault(name, []).append(handler)
        _wanted[name] = _dispatch

    def stop() -> None:
        while names:
            name = names.pop()
            _handlers[name].remove(handler)
            if not _handlers[name]:
                del _wanted[name]

    return stop


def listen_for_outside_changes(handler: Handler) -> Callable[[], None]:
    """Listens for events that change files, start a process or use a socket.

    Writing bytecode does not count. Returns a function that stops listening.
    """

    def filter_event(event: str, args: tuple[Any, ...]) -> None:
        if event == "open" and (not args[2] & WRITING or args[0] == os.devnull):
            return
        # Bytecode is written to a private name and renamed, which is safe at any time.
        caller = sys._getframe(2).f_globals.get("__name__", "")
        if not (caller.startswith(("importlib", "_pytest")) or "__pycache__" in str(args[:1])):
            handler(event, args)

    return listen(("open", *_OUTSIDE_CHANGES), filter_event)
