"""The messages from a worker to the controller. Features define their own in their folders."""

from __future__ import annotations

from typing import Any, Literal, NamedTuple

from pytest_warden.protocol.codec import message

# pytest's own form of a test's place: its file, line and name.
Location = tuple[str, int | None, str]
# A report as pytest_report_to_serializable gives it.
ReportData = dict[str, Any]


# Starting and collecting.


@message("start failed")
class StartFailed(NamedTuple):
    """A conftest or the arguments raised an error in the worker."""

    traceback: str


@message("importing")
class Importing(NamedTuple):
    """The worker is about to import this test file."""

    nodeid: str


@message("warning")
class RecordedWarning(NamedTuple):
    """The arguments of ``pytest_warning_recorded``."""

    # The module and name of its class.
    category: tuple[str, str]
    text: str
    # Its file, line number and line.
    place: tuple[str, int, str | None]
    has_source: bool
    when: str
    nodeid: str
    location: Location | None


@message("collection")
class CollectionSummary(NamedTuple):
    """What pytest would have shown and saved while it collected."""

    ids: list[str]
    items: int
    deselected: list[str]
    reports: list[ReportData]
    # Each is an encoded RecordedWarning.
    warnings: list[bytes]
    lines: list[str | list[str]]
    ini_names: list[str]
    cache_state: bytes


@message("no collection")
class NoCollection(NamedTuple):
    """The worker's pytest ended before it had a session."""


# Running tests.


@message("test")
class StartedTest(NamedTuple):
    """Comes with the event ``TestStarted``."""

    location: Location
    began: float


@message("not collected")
class NotCollected(NamedTuple):
    """In the place of a test's start and of its report, if the worker does not have the test."""


@message("report")
class Report(NamedTuple):
    """Comes with the event ``Reported``."""

    data: ReportData


@message("quiet report")
class QuietReport(NamedTuple):
    """In the place of a ``Report`` that says only that a phase has passed."""

    when: str
    duration: float
    start: float
    stop: float
    # None if they are those of the attempt's report before.
    keywords: dict[str, int] | None


@message("unlogged report")
class UnloggedReport(NamedTuple):
    """A report that a plugin has made but holds back. It is used only if the worker is lost."""

    data: ReportData


@message("log restarted")
class LogRestarted(NamedTuple):
    """A plugin has called ``pytest_runtest_logstart`` again, for a rerun."""


@message("junit")
class JunitEntry(NamedTuple):
    """A property or attribute that a test has given straight to the JUnit writer."""

    kind: Literal["suite", "add_attribute", "add_property"]
    name: str
    value: str


@message("keep")
class Keep(NamedTuple):
    """Asks the controller to pass an encoded message on to every later worker."""

    payload: bytes


# Ending the session.


@message("worker output")
class WorkerOutput(NamedTuple):
    """xdist's ``config.workeroutput``."""

    values: dict[str, Any]


@message("exit status")
class ExitStatus(NamedTuple):
    """A status that should become the run's."""

    code: int
    is_from_hook: bool


@message("usage error")
class UsageHalt(NamedTuple):
    """The worker has raised ``pytest.UsageError``."""

    messages: list[str]


@message("internal error")
class InternalErrorHalt(NamedTuple):
    """A hook or pytest itself has raised an error in the worker."""

    traceback: str


@message("pytest.exit")
class ExitHalt(NamedTuple):
    """Code in the worker has called ``pytest.exit()``."""

    reason: str
    returncode: int | None


@message("keyboard interrupt")
class KeyboardHalt(NamedTuple):
    """The worker has had a ``KeyboardInterrupt``."""


@message("stop")
class StopHalt(NamedTuple):
    """The values of ``session.shouldfail`` and ``session.shouldstop``, one of which is set."""

    shouldfail: str | bool
    shouldstop: str | bool


# Why a run ends early. The controller raises what plain pytest would have raised.
Halt = UsageHalt | InternalErrorHalt | ExitHalt | KeyboardHalt | StopHalt


# A run with one worker, in which the conftests and plugins are loaded in that worker alone.


@message("configured")
class Configured(NamedTuple):
    """What the controller must know to configure itself without the conftests."""

    options: dict[str, object]
    # The packages whose plugins run in the controller after all.
    in_controller: list[str]
    base_temp: str | None


@message("exited")
class ExitedEarly(NamedTuple):
    """The worker's pytest has ended without a session, as it does on a wrong flag."""

    code: int
    usage_errors: list[str] | None


@message("header")
class Header(NamedTuple):
    """The results of the plugins' ``pytest_report_header``."""

    parts: list[str | list[str]]


@message("summary")
class PluginOutput(NamedTuple):
    """What the plugins have printed at the end."""

    text: str
    is_after_summary: bool


@message("has reporters")
class HasReporters(NamedTuple):
    """The worker has plugins that need every report, so a replacement must get the earlier ones."""


@message("junit written")
class JunitWritten(NamedTuple):
    """The worker has written the JUnit file itself."""
