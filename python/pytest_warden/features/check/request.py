"""What is asked of one pytest run, passed to the run as a file in the run's folder."""

from __future__ import annotations

import dataclasses
import json
from pathlib import Path

PLUGIN = "pytest_warden.features.check.plugin"
FLAG = "--warden-check-folder"

_FILE = "request.json"


@dataclasses.dataclass(frozen=True)
class Request:
    """How to run the suite, beyond the user's own arguments."""

    supervised: bool
    # The same in all runs that are compared. It fixes the order of the plugins that shuffle tests.
    seed: int
    # None keeps the user's count. Without warden, 0 is serial and more is a run under xdist.
    workers: int | None = None
    # A folder whose cache and history other runs share. By default each gets copies of the user's.
    shared_state: str | None = None
    # Run only these tests, in this order.
    only: list[str] | None = None

    def write(self, folder: Path) -> list[str]:
        """Returns the arguments that make pytest apply this request and record the run."""
        folder.mkdir(parents=True)
        (folder / _FILE).write_text(json.dumps(dataclasses.asdict(self)), encoding="ascii")
        # A flag and not a variable, which the pytest runs that tests start would inherit.
        return ["-p", PLUGIN, f"{FLAG}={folder}"]

    @classmethod
    def read(cls, folder: Path) -> Request:
        return cls(**json.loads((folder / _FILE).read_bytes()))
