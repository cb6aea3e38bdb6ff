"""Live lines at the bottom of a terminal: progress, time left and the longest-running tests."""

from __future__ import annotations

import shutil
import time
from collections.abc import Callable

from pytest_warden.controller.nodes import Node
from pytest_warden.runtime.text import printable, shorten

REFRESH_SECONDS = 0.5
_BAR_WIDTH = 24
_MOST_TESTS_SHOWN = 3
_LEAST_SECONDS_SHOWN = 1.0
# With wrapping off, a wide character cannot push a line onto a row that would not be erased.
_NO_WRAP, _WRAP = "\x1b[?7l", "\x1b[?7h"


class Footer:
    """Draws the live lines, and erases them before other output is written."""

    def __init__(
        self,
        write: Callable[[str], None],
        total: int,
        ended: Callable[[], int],
        running: Callable[[], list[Node]],
    ) -> None:
        self._write, self._total, self._ended, self._running = write, total, ended, running
        self._rows = self._column = 0
        self.seconds_left: float | None = None

    def erase(self) -> None:
        if self._rows:
            back = f"\x1b[A\x1b[{self._column + 1}G" if self._column else ""
            self._write(f"\r\x1b[{self._rows}A\x1b[J{back}")
            self._rows = 0

    def draw(self, column: int) -> None:
        """Draws the footer. An unfinished line of dots resumes at ``column`` after ``erase``."""
        self._column = column
        width = shutil.get_terminal_size().columns
        ended = min(self._ended(), self._total)
        now = time.time()
        filled = _BAR_WIDTH * ended // max(self._total, 1)
        left = (
            f", about {format_duration(self.seconds_left)} left"
            if self.seconds_left and 0 < ended < self._total
            else ""
        )
        lines = [f"[{'#' * filled:.<{_BAR_WIDTH}}] {ended}/{self._total}{left}"]
        attempts = [(node.attempt, node) for node in self._running() if node.attempt]
        for attempt, node in sorted(attempts, key=lambda pair: pair[0].began)[:_MOST_TESTS_SHOWN]:
            if (age := now - attempt.began) >= _LEAST_SECONDS_SHOWN:
                name = printable(shorten(attempt.nodeid, width))
                lines.append(f"  {format_duration(age):>6}  worker {node.number}  {name}")
        text = "".join(f"\x1b[2m{shorten(line, width - 1)}\x1b[0m\n" for line in lines)
        line_break = "\n" if column else ""
        self._write(line_break + _NO_WRAP + text + _WRAP)
        self._rows = len(lines)


def format_duration(seconds: float) -> str:
    minutes, rest = divmod(max(1, round(seconds)), 60)
    return f"{minutes}m {rest:02}s" if minutes else f"{rest}s"
