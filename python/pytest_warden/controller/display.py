"""The run on the terminal: a line as each test starts and ends, and the workers' own output."""

from __future__ import annotations

import contextlib
import os
import sys
import tempfile
from collections.abc import Callable
from typing import IO, Any, TextIO

import pytest

from pytest_warden.controller.footer import Footer
from pytest_warden.controller.nodes import Node
from pytest_warden.pytest_api import capture, hooks, terminal
from pytest_warden.runtime import single
from pytest_warden.runtime.text import printable

_COLOURS = {"passed": "green", "failed": "red", "error": "red"}


class _Stream:
    """Wraps the terminal's file, so that it is flushed once for each batch of events.

    Writing does not fail when the reader closes the pipe, as ``head`` does.
    """

    def __init__(self, file: TextIO, on_closed: Callable[[], None]) -> None:
        self._file, self._on_closed = file, on_closed
        self.spool: IO[str] | None = None

    def __getattr__(self, name: str) -> Any:
        return getattr(self._file, name)

    def write(self, text: str) -> None:
        try:
            (self.spool or self._file).write(text)
        except OSError:
            self._discard()

    def flush(self) -> None:
        pass

    def really_flush(self) -> None:
        try:
            self._file.flush()
        except OSError:
            self._discard()

    def _discard(self) -> None:
        """Sends all further output to the null device."""
        with open(os.devnull, "wb") as null:
            os.dup2(null.fileno(), self._file.fileno())
        self._on_closed()


class Display:
    """Owns the terminal while the tests run."""

    _counter: terminal.Counter

    def __init__(self, config: pytest.Config, output: str, on_closed: Callable[[], None]) -> None:
        self._config, self._output = config, output
        self._is_in_workers_line = False
        self._terminal = terminal.reporter(config)
        self._level = config.getoption("verbose", 0)
        self._total = self._started = self._ended = 0
        # For each test, its number among those that have started and those that have ended.
        self._numbers: dict[int, tuple[int, int | None]] = {}
        self._own_lines = False
        self._dots: terminal.Dots | None = None
        self._passed = ""
        self.footer: Footer | None = None
        self._stream = _Stream(sys.stdout, on_closed)
        if self._terminal:
            self._file = terminal.swap_file(self._terminal, None)
            self._stream = _Stream(self._file, on_closed)
            terminal.swap_file(self._terminal, self._stream)

    def begin(self, total: int, workers: int, running: Callable[[], list[Node]]) -> None:
        """Chooses the form of the progress output, and takes over the reporter's hooks for it."""
        self._total = total
        reporter = self._terminal
        if reporter is None or not terminal.is_stock(reporter):
            return
        self._own_lines = self._level >= 0 and self._output == "lines"
        # The names of files and tests that pytest prints ahead of a result suit one worker only.
        if self._own_lines or self._level < 0 or workers > 1:
            hooks.remove(self._config, reporter, ["pytest_runtest_logstart"])
        hooks.replace(self._config, reporter, "pytest_runtest_logreport", self._report)
        terminal.end_progress_once(self._config, reporter)
        self._counter = terminal.Counter(reporter)
        if self._level < 0 and terminal.prints_dots(reporter) and self._counter.is_stock:
            self._dots = terminal.Dots(reporter)
        if self._level == 0 and self._own_lines:
            terminal.hide_percentage(reporter)
        writer = self._config.get_terminal_writer()
        self._passed = writer.markup("PASSED", green=True)
        # The only worker's output comes in parts of lines, such as a prompt.
        may_prompt = single.is_single(self._config) and not capture.is_on(self._config)
        if self._level >= 0 and self._stream.isatty() and writer.hasmarkup and not may_prompt:
            self.footer = Footer(self._stream.write, total, lambda: self._ended, running)

    def end(self) -> None:
        self.catch_up()
        self.suspend()
        self.footer = None
        if self._terminal:
            terminal.swap_file(self._terminal, self._file)

    def suspend(self) -> None:
        """Erases the footer and flushes, so that another program can use the terminal."""
        self.before_batch()
        self._stream.really_flush()

    @property
    def is_lent(self) -> bool:
        """Whether a worker has the terminal."""
        return self._stream.spool is not None

    def hold_back(self) -> None:
        """Diverts output to a temporary file while a worker has the terminal."""
        if self._terminal:
            terminal.end_line(self._terminal)
        self.suspend()
        self._stream.spool = tempfile.TemporaryFile(  # noqa: SIM115
            "w+", encoding=self._stream.encoding, errors="backslashreplace", newline=""
        )

    def catch_up(self) -> None:
        """Writes the output that ``hold_back`` has diverted."""
        spool = self._stream.spool
        self._stream.spool = None
        if spool:
            with spool:
                spool.seek(0)
                while text := spool.read(1 << 16):
                    self._stream.write(text)

    def before_batch(self) -> None:
        if self.footer:
            self.footer.erase()

    def after_batch(self) -> None:
        if self.footer and self._terminal and not self.is_lent:
            self.footer.draw(self._config.get_terminal_writer().width_of_current_line)
        self._stream.really_flush()

    def say(self, text: str, *, always: bool = False, **markup: bool) -> None:
        """Writes a line of warden's own. Unless ``always``, quiet and dots output omit it."""
        if self._terminal and (always or (self._level >= 0 and self._output == "lines")):
            terminal.end_line(self._terminal)
            self._terminal.write_line(text, **markup)

    def output(self, to_stderr: bool, text: bytes) -> None:
        """Writes a worker's uncaptured output."""
        # Under pytest's own dots, the only worker's output follows them as in plain pytest.
        continues_line = single.is_single(self._config) and not self._own_lines
        if self._terminal:
            if not (self._is_in_workers_line or continues_line):
                terminal.end_line(self._terminal)
            self._is_in_workers_line = not text.endswith(b"\n")
            terminal.leave_line_open(self._terminal, self._is_in_workers_line)
        if self.is_lent:
            self._stream.write(text.decode("utf-8", "replace"))
            return
        self._stream.really_flush()
        stream = sys.stderr if to_stderr else sys.stdout
        if stream is None:
            return
        with contextlib.suppress(OSError):
            if buffer := getattr(stream, "buffer", None):
                buffer.write(text)
            else:
                stream.write(text.decode("utf-8", "replace"))
            stream.flush()

    def started(self, node: Node) -> None:
        if self._own_lines and node.attempt:
            # A rerun keeps the numbers of the test's first attempt.
            if node.attempt.test not in self._numbers:
                self._started += 1
                self._numbers[node.attempt.test] = (self._started, None)
            self._line(self._numbers[node.attempt.test][0], node, "STARTED")

    def _report(self, report: pytest.TestReport) -> None:
        """Replaces the terminal reporter's ``pytest_runtest_logreport``."""
        if self._counter.count_silent(report):
            if report.when == "teardown" and not self._own_lines:
                self._ended += 1
            return
        reporter = self._terminal
        node = report.__dict__.get("node")
        assert reporter
        # Another plugin's hook may have changed the report since it came.
        passed = node and node.attempt.quiet is report and report.outcome == "passed"
        passed = bool(passed) and report.when == "call" and "wasxfail" not in report.__dict__
        if node and self._level == 0 and self._own_lines:
            category, _, word = self._counter.count(report, passed)
        elif passed and self._dots:
            self._counter.count(report, is_plain_pass=True)
            self._dots.write()
            return
        else:
            # With a node, pytest would print xdist's form of the line.
            report.__dict__.pop("node", None)
            reporter.pytest_runtest_logreport(report)
            if node is None:
                return
            report.node = node  # type: ignore[attr-defined]
            if not self._own_lines:
                if report.when == "teardown":
                    self._ended += 1
                return
            category, _, word = self._config.hook.pytest_report_teststatus(
                report=report, config=self._config
            )
        if word:
            self._result(node, report, category, word)

    def _result(
        self, node: Node, report: pytest.TestReport, category: str, word: terminal.Word
    ) -> None:
        assert node.attempt
        started, ended = self._numbers.get(node.attempt.test, (0, None))
        if ended is None and type(report) is pytest.TestReport and category != "rerun":
            ended = self._ended = self._ended + 1
            self._numbers[node.attempt.test] = (started, ended)
        self._line(ended or min(self._ended + 1, self._total), node, self._colour(category, word))

    def _colour(self, category: str, word: terminal.Word) -> str:
        if category == "passed" and word == "PASSED":
            return self._passed
        text, markup = word if isinstance(word, tuple) else (word, None)
        markup = markup or {_COLOURS.get(category, "yellow"): True}
        return self._config.get_terminal_writer().markup(printable(text), **markup)

    def _line(self, number: int, node: Node, word: str) -> None:
        assert node.attempt
        assert self._terminal
        if self._level:
            terminal.end_line(self._terminal)
        self._is_in_workers_line = False
        name = printable(node.attempt.nodeid)
        terminal.write_line(
            self._terminal, f"[{number}/{self._total}] worker {node.number} -> {name} {word}"
        )
