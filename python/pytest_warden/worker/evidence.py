"""Stacks, output and log records go to files that the controller can read after a kill."""

from __future__ import annotations

import faulthandler
import functools
import logging
import os
import sys
from collections.abc import Callable

import pytest

from pytest_warden import _native
from pytest_warden.protocol import wire
from pytest_warden.pytest_api import capture
from pytest_warden.runtime import files


def _create(link: _native.Link, kind: str, flags: int = 0) -> int:
    path = _native.worker_file(link.folder, link.number, kind)
    flags |= os.O_RDWR | os.O_CREAT | os.O_TRUNC | getattr(os, "O_BINARY", 0)
    fd = os.open(path, flags, 0o600)
    return fd if sys.platform == "win32" else _native.move_to_high_fd(fd)


def _replace_file(fds: list[int], link: _native.Link, kind: str, flags: int = 0) -> None:
    fresh = _create(link, kind, flags)
    files.redirect(fresh, fds)
    os.close(fresh)


class Stacks:
    """The file to which faulthandler writes every thread's stack, on a crash or on request."""

    def __init__(self, link: _native.Link) -> None:
        self._fd = _create(link, "stacks", os.O_APPEND)
        self._file = files.raw_file(self._fd)
        self.arm()

    def arm(self) -> None:
        """Points faulthandler at the file. Call it again after pytest's plugin has changed that."""
        faulthandler.enable(self._fd, all_threads=True)
        if sys.platform != "win32":
            faulthandler.register(_native.worker_signals()[0], self._fd, all_threads=True)

    def write(self, text: str) -> None:
        self._file.append(text.encode("ascii", "backslashreplace"))

    def clear(self) -> None:
        self._file.clear()

    def renew(self, link: _native.Link) -> None:
        """Switches to a new file, in a fork of the template."""
        _replace_file([self._fd], link, "stacks", os.O_APPEND)


class Output:
    """Redirects pytest's capture and log records to named files.

    The files are swapped under the running capture, because restarting the capture would cut off
    handlers that were made at import.
    """

    def __init__(self, config: pytest.Config, link: _native.Link) -> None:
        self._captures = capture.descriptor_captures(config)
        self._needed = capture.descriptors_in_use(config)
        self._log_fd = _create(link, "log", os.O_APPEND)
        self._log = files.raw_file(self._log_fd)
        self.logged = 0
        if handler := capture.report_log_handler(config):
            handler.format = functools.partial(self._copy_record, handler.format)  # type: ignore[method-assign]
        so_far = [(s.tmpfile.fileno(), s.snap()) for s in self._captures.values()]
        self._attach(link)
        for fd, text in so_far:
            files.raw_file(fd).append(text.encode())

    def _attach(self, link: _native.Link) -> None:
        for kind, stream in self._captures.items():
            _replace_file(_copies_of(stream.tmpfile.fileno()), link, kind)
            stream.snap = functools.partial(_snap, files.raw_file(stream.tmpfile.fileno()))

    def note_descriptors(self) -> None:
        """Records the files behind pytest's descriptors, for ``is_intact`` to compare with."""
        self._noted = self._identities()

    def _identities(self) -> list[int]:
        return [files.raw_file(fd).identity() for fd in self._needed]

    def renew(self, link: _native.Link) -> None:
        """Switches to new files, in a fork of the template."""
        _replace_file([self._log_fd], link, "log", os.O_APPEND)
        self._attach(link)

    def is_intact(self, after_failure: bool) -> bool:
        """False once a test has closed a descriptor that pytest needs."""
        # Capture uses its descriptors in every phase, so a test that closes them always fails.
        if self._captures and not after_failure:
            return True
        try:
            return self._identities() == self._noted
        except OSError:
            return False

    def forget_log(self) -> None:
        self.logged = 0
        self._log.clear()

    def _copy_record(
        self, format_record: Callable[[logging.LogRecord], str], record: logging.LogRecord
    ) -> str:
        text = format_record(record)
        if self.logged > wire.MAX_TEXT:
            self.forget_log()
            self._log.append(b"[warden: earlier records cut here]\n")
        line = f"{text}\n".encode("utf-8", "replace")
        self._log.append(line)
        self.logged += len(line)
        return text


def _copies_of(fd: int) -> list[int]:
    """The descriptors that lead to the same file as ``fd``."""
    if sys.platform != "linux":
        return [fd]
    return [copy for copy, file in files.descriptors().items() if file == files.identity(fd)]


def _snap(file: _native.RawFile) -> str:
    """Returns and clears the captured text, without the middle of a text over 4 MiB.

    This replaces the ``snap`` of pytest's capture, which would read gigabytes whole.
    """
    if text := files.as_text(file.read()):
        file.clear()
    return text
