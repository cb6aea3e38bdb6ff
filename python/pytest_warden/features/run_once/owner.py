"""Who tears down what a ``run_once`` function has set up."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from typing import Protocol


class Owner(Protocol):
    """Takes charge of the function's processes and of its teardown."""

    def setting_up(self) -> contextlib.AbstractContextManager[object]: ...

    def defer(self, key: str, teardown: Callable[[], None]) -> None: ...


# Set in a worker, which owns set-up on behalf of the whole run.
in_worker: Owner | None = None
