"""Watching what code does, through audit events, without replacing any function."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterable
from typing import Any

from pytest_warden import _native

Handler = Callable[[str, tuple[Any, ...]], None]

# The events by which code changes something outside its process, apart from writing a file.
_OUTSIDE_CHANGES = (
    *("os.mkdir", "os.remove", "os.rename", "os.rmdir", "os.symlink", "os.link", "shutil.rmtree"),
    *("os.system", "os.posix_spawn", "os.fork", "subprocess.Popen"),
    *("socket.bind", "socket.connect", "sqlite3.connect"),
)
WRITING = os.O_WRONLY | os.O_RDWR

_handlers: dict[str, list[Handler]] = {}
_wanted: dict[str, Handler] = {}
_hook: _native.AuditHook | None = None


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
