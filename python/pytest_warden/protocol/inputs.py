"""What the controller gives a worker, in two files of the run's folder."""

from __future__ import annotations

from pathlib import Path
from typing import Any, NamedTuple

from pytest_warden.protocol import codec, wire
from pytest_warden.protocol.codec import message

INVOCATION_FILE = "invocation"


@message("invocation")
class Invocation(NamedTuple):
    """How the user started pytest. A worker has this from its first moment."""

    args: list[str]
    plugins: list[str]
    argv: list[str]
    orig_argv: list[str]
    # The file and module of __main__, unless a launcher has started pytest.
    main: tuple[str | None, str | None] | None
    path: list[str]
    rootdir: str
    # Whether PYTHONHASHSEED was set for the worker, and not by the user.
    is_seed_ours: bool
    # The run has one worker at a time, which plugins take for a plain pytest.
    is_single: bool
    # The settings of a `coverage run` that has started pytest.
    coverage: bytes | None
    # The variables by which a test can ask whether it runs in a worker.
    identity: dict[str, str]
    # On a cluster's node: the fields of its NodeInfo.
    node: tuple[list[tuple[str, str]], str, int] | None = None

    def write(self, run_folder: Path) -> None:
        """The path comes first, because a new Python needs it to import this package."""
        (run_folder / INVOCATION_FILE).write_bytes(wire.pack((self.path, codec.encode_whole(self))))


class NodeInfo(NamedTuple):
    """How a cluster's node differs from the controller's machine."""

    # Each of the node's folders, with the controller's by which reports must name it.
    paths: list[tuple[str, str]]
    temp: str
    workers: int


# A report hook's name and arguments, and whether an earlier worker's plugins have had that call.
HookCall = tuple[str, dict[str, Any], bool]


@message("worker input")
class WorkerInput(NamedTuple):
    """What is known only once the controller is configured."""

    workers: int
    dist: str
    grace: float
    timeout: float | None
    exit_limit: float | None
    measures_usage: bool
    # What the controller's hooks have changed. None means that a variable was removed.
    environ: dict[str, str | None]
    terminal_width: int
    color: str | None
    log_file: str | None
    base_temp: str | None
    # xdist's config.workerinput.
    workerinput: dict[str, Any]
    # For each fixture set-up that must fail at once: the deadline that it missed, and the reason.
    given_up: dict[str, tuple[float | None, str]]
    # Encoded messages from features in the controller, and from earlier workers.
    messages: list[bytes]
    # The rest is for a run with one worker.
    in_controller: list[str] = []  # noqa: RUF012
    shows_header: bool = False
    earlier_calls: list[HookCall] = []  # noqa: RUF012
