"""pytest's terminal reporter."""

from __future__ import annotations

import contextlib
import io
import sys
from collections.abc import Iterator
from types import FunctionType
from typing import Any

import pytest
from _pytest.compat import legacy_path
from _pytest.terminal import TerminalReporter

from pytest_warden.pytest_api import hooks

Reporter = TerminalReporter
# The word for a result, alone or with its markup, from ``pytest_report_teststatus``.
Word = str | tuple[str, dict[str, bool]]

# These hooks only add to the counts, which other plugins read.
_COUNTING = {"pytest_deselected", "pytest_warning_recorded"}
_WIDEST_PROGRESS = len(" [1000000/1000000] ")


def reporter(config: pytest.Config) -> Reporter | None:
    found: Reporter | None = config.pluginmanager.get_plugin("terminalreporter")
    return found


def is_stock(terminal: Reporter) -> bool:
    """Whether the reporter is pytest's own, and not that of a plugin such as pytest-sugar."""
    return type(terminal) is TerminalReporter


def foreign_authors(config: pytest.Config) -> set[str]:
    """The packages that have replaced the terminal reporter, or any of its methods."""
    terminal = reporter(config)
    kinds = type(terminal).__mro__ if terminal else ()
    members = [member for kind in kinds for member in (kind, *vars(kind).values())]
    own = [member for member in members if isinstance(member, (type, FunctionType))]
    packages = {member.__module__.partition(".")[0] for member in own}
    return packages - {"_pytest", "pytest_warden", *sys.stdlib_module_names}


@contextlib.contextmanager
def recording(terminal: Reporter) -> Iterator[io.StringIO]:
    """Gathers what is written through the reporter, or printed."""
    text = io.StringIO()
    file = swap_file(terminal, text)
    try:
        with contextlib.redirect_stdout(text):
            yield text
    finally:
        swap_file(terminal, file)


def swap_file(terminal: Reporter, file: Any) -> Any:
    """Replaces the file that the reporter writes to, and returns the former one."""
    former = terminal._tw._file
    terminal._tw._file = file
    return former


def silence(terminal: Reporter, session: pytest.Session) -> None:
    """Stops the reporter from printing by itself. Plugins can still write through it."""
    # pytest_sessionstart is running now, so it is too late to remove the reporter from it.
    hooks.replace(session.config, terminal, "pytest_sessionstart", lambda *_: None)
    callers = session.config.pluginmanager.get_hookcallers(terminal) or []
    # The worker later puts its own function in this place.
    hooks.replace(session.config, terminal, "pytest_runtest_logreport", lambda *_: None)
    kept = {*_COUNTING, "pytest_runtest_logreport"}
    hooks.remove(session.config, terminal, {caller.name for caller in callers} - kept)
    option = session.config.option
    file = swap_file(terminal, io.StringIO())
    verbose = option.verbose
    option.verbose = -1
    try:
        terminal.pytest_sessionstart(session)
    finally:
        option.verbose = verbose
        swap_file(terminal, file)


class Counter:
    """Counts reports as the reporter would, without printing them."""

    def __init__(self, terminal: Reporter) -> None:
        self._terminal, self._config = terminal, terminal.config
        self._stats = terminal.stats
        self.is_stock = not hooks.foreign(self._config, "pytest_report_teststatus")
        terminal._tests_ran = True

    def count_silent(self, report: pytest.TestReport) -> bool:
        """Counts a passed set-up or teardown, and returns ``False`` for any other report.

        This is a short cut for two reports in three.
        """
        silent = self._stats.get("")
        if not (silent and self.is_stock and report.when != "call" and report.outcome == "passed"):
            return False
        silent.append(report)
        return True

    def count(
        self, report: pytest.TestReport, is_plain_pass: bool = False
    ) -> tuple[str, str, Word]:
        """Counts the report, and returns its category, letter and word."""
        status: tuple[str, str, Word] = ("passed", ".", "PASSED")
        if not (is_plain_pass and self.is_stock):
            status = self._config.hook.pytest_report_teststatus(report=report, config=self._config)
        self._terminal._add_stats(status[0], [report])
        if status[1] or status[2]:
            key: Any = getattr(report, "id", None) or report.nodeid
            self._terminal._progress_nodeids_reported.add(key)
        return status


def foreign_header(config: pytest.Config) -> list[str | list[str]]:
    """What the conftests and plugins add to the header."""
    folder = config.invocation_params.dir
    call = hooks.foreign_caller(config, "pytest_report_header")
    # Before pytest 9.1 the hook has the folder a second time, as a py.path.
    assert call.spec
    legacy = {"startdir": legacy_path(folder)} if "startdir" in call.spec.argnames else {}
    lines: list[str | list[str]] = call(config=config, start_path=folder, **legacy)
    return lines


def count_collected(terminal: Reporter, report: pytest.CollectReport) -> None:
    terminal._numcollected += sum(isinstance(node, pytest.Item) for node in report.result)
    if not report.passed:
        terminal._add_stats("error" if report.failed else "skipped", [report])


def count_error(terminal: Reporter, report: pytest.TestReport) -> None:
    """Counts an error that belongs to no test, without a letter or a step in the progress."""
    terminal._add_stats("error", [report])


def leave_line_open(terminal: Reporter, is_open: bool) -> None:
    """Records whether output that bypassed the reporter has left an unfinished line."""
    terminal._tw._current_line = " " if is_open else ""


def hide_percentage(terminal: Reporter) -> None:
    terminal._show_progress_info = False


def end_line(terminal: Reporter) -> None:
    """Ends the current line. ``ensure_newline`` alone does not notice a line of dots."""
    terminal.ensure_newline()
    if terminal._tw._current_line:
        terminal._tw.line()


def show_collecting(terminal: Reporter, items: int) -> None:
    terminal._numcollected = items
    if terminal._tw._file.isatty():
        terminal.report_collect()


def show_collected(terminal: Reporter, items: int, deselected: list[Any], lines: list[Any]) -> None:
    if deselected:
        terminal.pytest_deselected(deselected)
    terminal._numcollected = items
    terminal.report_collect(True)
    terminal._write_report_lines_from_hooks(lines)


def hide_worker_line(node: object) -> None:
    """Stops pytest from naming the worker's Python above each failure from this node."""
    vars(node)["_workerinfocache"] = ""


def write_line(terminal: Reporter, line: str) -> None:
    """Writes a line. ``terminal.write_line`` would cost more than an empty test does."""
    writer = terminal._tw
    if writer._current_line or not line.isascii():
        end_line(terminal)
        writer.line(line)
    else:
        writer._file.write(f"{line}\n")


class Dots:
    """Writes the dot of a passed test. pytest would measure the whole line again for each dot."""

    def __init__(self, terminal: Reporter) -> None:
        self._terminal, self._writer = terminal, terminal._tw
        self._dot = self._writer.markup(".", green=True)

    def write(self) -> None:
        terminal, writer = self._terminal, self._writer
        writer._current_line += "."
        writer._file.write(self._dot)
        near_the_edge = len(writer._current_line) + _WIDEST_PROGRESS >= terminal._screen_width
        if not terminal._show_progress_info:
            writer._current_line = "."
        # Before pytest 8.3 the reporter ends a full line by itself, when the test has finished.
        elif near_the_edge and pytest.version_tuple >= (8, 3) and not terminal._is_last_item:
            terminal._write_progress_information_if_past_edge()


def end_progress_once(config: pytest.Config, terminal: Any) -> None:
    """Before pytest 8.3, each test that ends after the last result would print "[100%]" again."""
    has_ended = False

    def finish(nodeid: str) -> None:
        nonlocal has_ended
        if not has_ended:
            terminal.pytest_runtest_logfinish(nodeid)
            has_ended = terminal._is_last_item

    if pytest.version_tuple < (8, 3):
        hooks.replace(config, terminal, "pytest_runtest_logfinish", finish)


def prints_dots(terminal: Reporter) -> bool:
    config: Any = terminal.config
    own = (
        config.get_verbosity("test_cases") if pytest.version_tuple >= (8, 1) else terminal.verbosity
    )
    return bool(own <= 0) and terminal._show_progress_info != "times"
