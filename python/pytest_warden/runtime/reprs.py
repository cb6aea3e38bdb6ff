"""Showing a test's values, whose ``repr`` may be huge, raise, hang or hold a secret."""

from __future__ import annotations

import contextlib
import itertools
import reprlib
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from time import monotonic
from typing import Any, TypeVar

from pytest_warden.runtime import secrets

T = TypeVar("T")

LONGEST = 1000
_EACH_SECONDS = 0.5
# After this long, values are shown without calling their own repr.
ALL_SECONDS = 3.0
_TICK = 0.1


class Overdue(BaseException):
    """Raised inside a call that has run past its time limit."""


def shorten(text: str, longest: int = LONGEST) -> str:
    if len(text) <= longest:
        return text
    return f"{text[:longest]}... [{len(text) - longest:,} more characters]"


class Reprs(reprlib.Repr):
    """Formats values within limits of time and length, and masks secrets."""

    def __init__(self) -> None:
        super().__init__()
        self.maxlevel = 4
        self.maxlist = self.maxtuple = self.maxset = self.maxfrozenset = self.maxdeque = 20
        self.seen_secrets: set[str] = set()
        self._deadline: float | None = None
        self._overall_deadline = monotonic() + ALL_SECONDS

    @contextlib.contextmanager
    def guarded(self) -> Iterator[None]:
        """Lets ``within`` interrupt a call. Python allows that only on the main thread."""
        main, done = threading.main_thread(), threading.Event()
        if threading.current_thread() is not main:
            yield
            return

        def tick() -> None:
            while not done.wait(_TICK):
                if self._deadline and monotonic() > self._deadline:
                    if sys.platform == "win32":
                        signal.raise_signal(signal.SIGINT)
                    else:
                        signal.pthread_kill(main.ident or 0, signal.SIGINT)

        def handle(*_: object) -> None:
            if self._deadline:
                raise Overdue

        former = signal.signal(signal.SIGINT, handle)
        ticker = threading.Thread(target=tick, name="warden-repr", daemon=True)
        ticker.start()
        try:
            yield
        finally:
            done.set()
            ticker.join()
            signal.signal(signal.SIGINT, signal.SIG_DFL if former is None else former)

    def within(self, seconds: float, call: Callable[[], T]) -> T:
        try:
            self._deadline = monotonic() + seconds
            return call()
        finally:
            self._deadline = None

    def text(self, value: object, to_text: Callable[[object], str], longest: int = LONGEST) -> str:
        kind = type(value).__qualname__
        if monotonic() > self._overall_deadline and type(value).__module__ != "builtins":
            return f"<{kind}, not shown for lack of time>"
        try:
            return shorten(self.within(_EACH_SECONDS, lambda: to_text(value)), longest)
        except Overdue:
            return f"<{kind}, whose repr did not return>"
        except BaseException as error:
            return f"<{kind}, whose repr raised {type(error).__name__}>"

    def named(self, name: object, value: object, longest: int = LONGEST) -> str:
        if self._hides(name, value):
            return secrets.MASK
        return self.text(value, self.repr, longest)

    def _hides(self, name: object, value: object) -> bool:
        hides = secrets.is_secret(name) and type(value) not in (type(None), bool)
        if hides and isinstance(value, (str, bytes)) and type(value) in (str, bytes):
            self.seen_secrets.add(value if isinstance(value, str) else repr(value)[2:-1])
        return hides

    def repr1(self, x: Any, level: int) -> str:
        # reprlib goes by a class's name, and swallows what a repr raises.
        if type(x) in (list, tuple, set, frozenset, dict):
            return super().repr1(x, level)
        shown = repr(x[: LONGEST * 20]) if type(x) in (str, bytes) else repr(x)
        return secrets.mask_pairs(shown[: LONGEST * 20])

    def repr_dict(self, x: dict[object, object], level: int) -> str:
        def item(key: object, value: object) -> str:
            shown = repr(secrets.MASK) if self._hides(key, value) else self.repr1(value, level - 1)
            return f"{self.repr1(key, level - 1)}: {shown}"

        items = [item(*pair) for pair in itertools.islice(x.items(), self.maxlist if level else 0)]
        if len(x) > len(items):
            items.append("...")
        return "{" + ", ".join(items) + "}"
