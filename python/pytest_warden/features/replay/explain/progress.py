"""Showing how far a search has come, on standard error."""

from __future__ import annotations

import math
import shutil
import sys
import time

_BAR_WIDTH = 24
_REFRESH_SECONDS = 0.1


class Progress:
    """A bar on a terminal, and otherwise a line for each stage. With ``is_quiet``, only the bar."""

    def __init__(self, is_quiet: bool) -> None:
        self._is_terminal, self._is_quiet = sys.stderr.isatty(), is_quiet
        self._began = time.monotonic()
        self._stage, self._left, self._first_left, self._drawn_at = "", 0, 0, 0.0

    def update(self, stage: str, left: int) -> None:
        """``left`` counts the stage's remaining candidates."""
        if stage != self._stage:
            self._stage, self._first_left = stage, left
            if not (self._is_terminal or self._is_quiet):
                print(f"explain: {stage}", file=sys.stderr, flush=True)
        self._left, self._drawn_at = left, 0.0
        self.draw()

    def draw(self) -> None:
        now = time.monotonic()
        if self._is_terminal and now > self._drawn_at + _REFRESH_SECONDS:
            self._drawn_at = now
            # Each round of a search halves the candidates.
            done = (
                1 - math.log1p(self._left) / math.log1p(self._first_left) if self._first_left else 0
            )
            bar = f"[{'#' * int(_BAR_WIDTH * max(done, 0)):.<{_BAR_WIDTH}}]"
            left = f": {self._left}" if self._left else ""
            line = f"{bar} {now - self._began:.0f}s {self._stage}{left}"
            print(
                f"\r\x1b[K{line[: shutil.get_terminal_size().columns - 1]}",
                end="",
                file=sys.stderr,
                flush=True,
            )

    def end(self) -> None:
        if self._is_terminal:
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)
