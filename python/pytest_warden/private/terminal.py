"""pytest's terminal reporter."""

from __future__ import annotations

import io
from typing import Any

import pytest
from _pytest.terminal import TerminalReporter

from pytest_warden.private import hooks

Reporter = TerminalReporter


def reporter(config: pytest.Config) -> Reporter | None:
    found: Reporter | None = config.pluginmanager.get_plugin("terminalreporter")
    return found


def is_stock(terminal: Reporter) -> bool:
    """False once a plugin such as pytest-sugar has brought its own."""
    return type(terminal) is TerminalReporter


def swap_file(terminal: Reporter, file: Any) -> Any:
    former, terminal._tw._file = terminal._tw._file, file
    return former


def silence(terminal: Reporter, session: pytest.Session) -> None:
    """It stays for those who write through it, but reports nothing by itself."""
    # That hook is being called right now, so it is too late to be taken out of it.
    hooks.replace(session.config, terminal, "pytest_sessionstart", lambda *_: None)
    hooks.remove(session.config, terminal)
    option, file = session.config.option, swap_file(terminal, io.StringIO())
    verbose, option.verbose = option.verbose, -1
    try:
        terminal.pytest_sessionstart(session)
    finally:
        option.verbose = verbose
        swap_file(terminal, file)


def count(terminal: Reporter, report: pytest.TestReport) -> tuple[str, Any]:
    """Counts a report without printing it. Returns its category and its word."""
    config = terminal.config
    category, letter, word = config.hook.pytest_report_teststatus(report=report, config=config)
    terminal._tests_ran = True
    terminal._add_stats(category, [report])
    if letter or word:
        terminal._progress_nodeids_reported.add(getattr(report, "id", report.nodeid))  # type: ignore[arg-type]
    return category, word


def hide_percentage(terminal: Reporter) -> None:
    terminal._show_progress_info = False


def end_line(terminal: Reporter) -> None:
    """Dots leave a line open without ``ensure_newline`` knowing."""
    terminal.ensure_newline()
    if terminal._tw.width_of_current_line:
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


def hide_worker_line(node: Any) -> None:
    """Above each failure of a report that has a node, pytest would name the worker's Python."""
    node._workerinfocache = ""


def write_line(terminal: Reporter, line: str) -> None:
    """Without the bookkeeping of ``terminal.write_line``, which costs more than an empty test."""
    writer = terminal._tw
    if writer._current_line or not line.isascii():
        end_line(terminal)
        writer.line(line)
    else:
        writer._file.write(f"{line}\n")
