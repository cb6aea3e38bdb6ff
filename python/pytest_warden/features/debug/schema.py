"""The shapes of the JSON in snapshot files, and between a worker and the MCP server."""

from __future__ import annotations

from typing import TypedDict


class Source(TypedDict):
    """The lines around a frame's current line."""

    first_line: int
    lines: list[str]


class Frame(TypedDict):
    """One frame of a snapshot."""

    file: str
    line: int
    function: str
    source: Source
    # None if the frame is known only from a stack dump.
    locals: dict[str, str] | None


class _ErrorSummary(TypedDict):
    """The keys that every ``Error`` has."""

    type: str
    message: str
    # "cause", "context" or "member". None for the exception that failed the test.
    relation: str | None


class Error(_ErrorSummary, total=False):
    """One exception of a snapshot. Only a related exception has frames of its own."""

    frames: list[Frame]


class Capture(TypedDict):
    """The part of a snapshot that is taken from the live frames."""

    frames: list[Frame]
    exceptions: list[Error]
    # The values to mask wherever else they appear.
    secrets: list[str]


class RerunCommand(TypedDict):
    """How to run the snapshot's test again."""

    folder: str
    args: list[str]
    command: str


class Breakpoint(TypedDict):
    """A line at which the agent wants to stop."""

    file: str
    line: int
    condition: str | None


class AgentSettings(TypedDict):
    """What the MCP server passes to the worker in the environment."""

    # The port and token of the server.
    key: str
    breakpoints: list[Breakpoint]
    stop_on: str
    include_libraries: bool


class AgentRequest(TypedDict):
    """A request to a stopped worker. Only "evaluate" and "expand" have a frame and expression."""

    do: str
    frame: int
    expression: str
