"""Captured output and log records."""

from __future__ import annotations

import contextlib
import logging
from typing import Any

import pytest
from _pytest import faulthandler


def _manager(config: pytest.Config) -> Any:
    return config.pluginmanager.get_plugin("capturemanager")


def descriptor_captures(config: pytest.Config) -> dict[str, Any]:
    """pytest's captures of ``stdout`` and ``stderr``. Empty unless ``--capture=fd``.

    Each capture has a ``tmpfile``, a ``targetfd_save`` and a ``snap``.
    """
    both = getattr(_manager(config), "_global_capturing", None)
    captures = {"stdout": both and both.out, "stderr": both and both.err}
    return {name: c for name, c in captures.items() if hasattr(c, "targetfd_save")}


def descriptors_in_use(config: pytest.Config) -> list[int]:
    """The descriptors that pytest needs for capture and for faulthandler."""
    captures = descriptor_captures(config).values()
    fds = [fd for c in captures for fd in (c.tmpfile.fileno(), c.targetfd_save)] or [1, 2]
    faulthandler_fd = config.stash.get(faulthandler.fault_handler_stderr_fd_key, None)
    return fds if faulthandler_fd is None else [*fds, faulthandler_fd]


def uncaptured(config: pytest.Config, standard: int) -> int:
    """The descriptor for what was standard input, output or error before capture began."""
    captures = getattr(_manager(config), "_global_capturing", None)
    own = captures and getattr(captures, ("in_", "out", "err")[standard])
    return getattr(own, "targetfd_save", standard)


def uncaptured_copies(config: pytest.Config) -> list[int]:
    """The descriptors that lead to the original standard output at this moment."""
    own = descriptor_captures(config).get("stdout")
    if own is None:
        return [1]
    return [own.targetfd_save] if own._state == "started" else [1, own.targetfd_save]


def sections_so_far(item: pytest.Item) -> list[tuple[str, str]]:
    """The kind and text of what was captured in the phases that have ended."""
    return [(kind, text) for _, kind, text in item._report_sections]


def is_on(config: pytest.Config) -> bool:
    return config.getoption("capture", "no") not in ("no", "tee-sys")


def capturing(item: pytest.Item, when: str) -> contextlib.AbstractContextManager[object]:
    """Captures output into the item's section for the phase ``when``."""
    manager = _manager(item.config)
    if getattr(manager, "_global_capturing", None) is None:
        return contextlib.nullcontext()
    context: contextlib.AbstractContextManager[object] = manager.item_capture(when, item)
    return context


def _logging(config: pytest.Config) -> Any:
    return config.pluginmanager.get_plugin("logging-plugin")


def report_log_handler(config: pytest.Config) -> logging.StreamHandler[Any] | None:
    return getattr(_logging(config), "report_handler", None)


def log_file_handler(config: pytest.Config) -> logging.FileHandler | None:
    return getattr(_logging(config), "log_file_handler", None)
