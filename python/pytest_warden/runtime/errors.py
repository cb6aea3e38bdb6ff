"""Errors that the user can do something about. pytest shows them without a traceback."""

from __future__ import annotations

import contextlib
import errno
from collections.abc import Iterator

import pytest

from pytest_warden import _native


class WardenError(pytest.UsageError):  # type: ignore[misc]
    """The run cannot go on because of its surroundings, such as a full disk."""

    def __init__(self, problem: str, hint: str) -> None:
        super().__init__(f"pytest-warden: {problem}\nhint: {hint}")


class WardenBugError(RuntimeError):
    """Something has happened that pytest-warden should have ruled out."""

    def __init__(self, problem: str) -> None:
        super().__init__(
            f"{problem}. This is a bug in pytest-warden: please report it, with the file that "
            "PYTEST_WARDEN_LOG=warden.log writes"
        )


def from_engine(problem: str, hint: str | None) -> Exception:
    """The exception for an engine failure. A failure without a hint is a bug."""
    return WardenError(problem, hint) if hint else WardenBugError(f"the engine failed: {problem}")


def for_shortage(error: BaseException | None) -> WardenError | None:
    """For pytest's own temporary files, which run short sooner with several workers."""
    shortages = (errno.ENOSPC, errno.EDQUOT, errno.EMFILE, errno.ENFILE)
    if isinstance(error, OSError) and error.errno in shortages:
        return WardenError(f"pytest cannot start: {error}", _native.hint_for(error.errno or 0))
    return None


@contextlib.contextmanager
def explained(action: str) -> Iterator[None]:
    """Turns the system's refusal of a file, pipe or process into a ``WardenError``."""
    try:
        yield
    except OSError as error:
        hint = _native.hint_for(error.errno or 0)
        raise WardenError(f"cannot {action}: {error}", hint) from None
    except _native.EngineError as error:
        raise from_engine(*error.args) from None
