"""The extension module. ``tools/dev.py lint`` checks this stub against the built module."""

from collections.abc import Callable, Sequence
from pathlib import Path
from types import CodeType, FrameType
from typing import Any, ClassVar, Final, Literal, NoReturn, TypeAlias, final

from pytest_warden.protocol.engine import CollectedSuite, EngineLaunch, EngineSettings, Program

# The events and their parts. crates/warden-protocol defines and documents them.

@final
class Phase:
    COLLECT: ClassVar[Phase]
    BETWEEN_TESTS: ClassVar[Phase]
    SETUP: ClassVar[Phase]
    CALL: ClassVar[Phase]
    TEARDOWN: ClassVar[Phase]
    SESSION_TEARDOWN: ClassVar[Phase]
    SESSION_FINISH: ClassVar[Phase]
    EXIT: ClassVar[Phase]
    def __eq__(self, other: object, /) -> bool: ...
    def __hash__(self) -> int: ...
    def __int__(self) -> int: ...

@final
class ReportOutcome:
    PASSED: ClassVar[ReportOutcome]
    FAILED: ClassVar[ReportOutcome]
    SKIPPED: ClassVar[ReportOutcome]
    RERUN: ClassVar[ReportOutcome]
    QUARANTINED: ClassVar[ReportOutcome]
    OTHER: ClassVar[ReportOutcome]
    def __eq__(self, other: object, /) -> bool: ...
    def __hash__(self) -> int: ...
    def __int__(self) -> int: ...

@final
class TestOutcome:
    PASSED: ClassVar[TestOutcome]
    FLAKY: ClassVar[TestOutcome]
    FAILED: ClassVar[TestOutcome]
    SKIPPED: ClassVar[TestOutcome]
    def __eq__(self, other: object, /) -> bool: ...
    def __hash__(self) -> int: ...
    def __int__(self) -> int: ...

@final
class StopReason:
    REQUESTED: ClassVar[StopReason]
    INTERRUPTED: ClassVar[StopReason]
    ABORTED: ClassVar[StopReason]
    MAX_FAILURES: ClassVar[StopReason]
    TOO_MANY_CRASHES: ClassVar[StopReason]
    SESSION_TIMEOUT: ClassVar[StopReason]
    NO_WORKERS: ClassVar[StopReason]
    def __eq__(self, other: object, /) -> bool: ...
    def __hash__(self) -> int: ...
    def __int__(self) -> int: ...

@final
class PhaseReport:
    phase: Final[Phase | None]
    outcome: Final[ReportOutcome]
    counts_as_failure: Final[bool]
    seconds: Final[float]
    def __new__(
        cls, phase: Phase | None, outcome: ReportOutcome, counts_as_failure: bool, seconds: float
    ) -> PhaseReport: ...

@final
class RunSummary:
    passed: Final[int]
    flaky: Final[int]
    failed: Final[int]
    skipped: Final[int]
    unrun: Final[int]
    failures: Final[int]
    faults: Final[int]

@final
class LossKind:
    TIMEOUT: ClassVar[LossKind]
    SESSION_TIMEOUT: ClassVar[LossKind]
    MEMORY: ClassVar[LossKind]
    CRASH: ClassVar[LossKind]
    KILLED: ClassVar[LossKind]
    INTERRUPTED: ClassVar[LossKind]
    def __eq__(self, other: object, /) -> bool: ...
    def __hash__(self) -> int: ...
    def __int__(self) -> int: ...

@final
class LossCause:
    kind: Final[LossKind]
    detail: Final[str]
    limit: Final[float | None]

@final
class Evidence:
    stacks: Final[bytes]
    stdout: Final[bytes]
    stderr: Final[bytes]
    log: Final[bytes]

@final
class ChildProcess:
    pid: Final[int]
    command: Final[str]

@final
class Leak:
    process: Final[ChildProcess]
    test: Final[int | None]

@final
class ProcessSample:
    pid: Final[int]
    parent: Final[int]
    command: Final[str]
    cpu_seconds: Final[float]
    resident_bytes: Final[int]

@final
class WorkerStarted:
    worker: Final[int]
    name: Final[int]

@final
class Collecting:
    items: Final[int]

@final
class Collected:
    payload: Final[bytes]

@final
class Planned:
    workers: Final[int]
    quarantined: Final[list[tuple[int, str]]]

@final
class ForkDeclined:
    reason: Final[str]
    in_project: Final[bool]
    cost: Final[float | None]

@final
class WorkerReady:
    worker: Final[int]

@final
class TestStarted:
    worker: Final[int]
    test: Final[int]
    attempt: Final[int]
    payload: Final[bytes]

@final
class Reported:
    worker: Final[int]
    report: Final[PhaseReport]
    is_provisional: Final[bool]
    payload: Final[bytes]

@final
class TestRestarted:
    worker: Final[int]
    after_failure: Final[bool]

@final
class TestFinished:
    worker: Final[int]
    test: Final[int]
    outcome: Final[TestOutcome]
    seconds: Final[float]

@final
class TestRequeued:
    worker: Final[int]
    test: Final[int]

@final
class TestInterrupted:
    worker: Final[int]
    test: Final[int]

@final
class TestsAbandoned:
    worker: Final[int]
    tests: Final[list[int]]

@final
class SlowTest:
    worker: Final[int]
    seconds: Final[float]

@final
class WorkerMessage:
    worker: Final[int]
    payload: Final[bytes]

@final
class Output:
    is_stderr: Final[bool]
    text: Final[bytes]

@final
class WorkerTerminating:
    worker: Final[int]

@final
class TerminationCancelled:
    worker: Final[int]

@final
class WorkerLost:
    worker: Final[int]
    phase: Final[Phase]
    cause: Final[LossCause]
    killed: Final[list[ChildProcess]]
    evidence: Final[Evidence]
    seconds: Final[float]
    torn_down: Final[bool]
    given_up_set_up: Final[str | None]
    blame: Final[Blame]

@final
class WorkerReplaced:
    worker: Final[int]
    tests_left: Final[int]

@final
class WorkerExited:
    worker: Final[int]

@final
class WorkerWithdrawn:
    worker: Final[int]

@final
class NodeChanged:
    text: Final[str]
    is_warning: Final[bool]

@final
class Estimate:
    seconds_left: Final[float]

@final
class StacksDumped:
    stacks: Final[list[tuple[int, bytes]]]

@final
class WorkerInspected:
    worker: Final[int]
    processes: Final[list[ProcessSample]]
    evidence: Final[Evidence]

@final
class TerminalLent:
    worker: Final[int]

@final
class TerminalReturned: ...

@final
class Stopping:
    reason: Final[StopReason]
    text: Final[str]

@final
class Fault:
    text: Final[str]

@final
class EngineWarning:
    text: Final[str]

@final
class Ended:
    summary: Final[RunSummary]
    leaks: Final[list[Leak]]

@final
class ControllerExited:
    exit_code: Final[int]

@final
class EngineFailed:
    text: Final[str]
    hint: Final[str | None]

@final
class Blame:
    test: Final[int | None]
    phase: Final[Phase | None]
    may_retry: Final[bool]
    is_fault: Final[bool]

Event: TypeAlias = (
    WorkerStarted
    | Collecting
    | Collected
    | Planned
    | ForkDeclined
    | WorkerReady
    | TestStarted
    | Reported
    | TestRestarted
    | TestFinished
    | TestRequeued
    | TestInterrupted
    | TestsAbandoned
    | SlowTest
    | WorkerMessage
    | Output
    | WorkerTerminating
    | TerminationCancelled
    | WorkerLost
    | WorkerReplaced
    | WorkerExited
    | WorkerWithdrawn
    | NodeChanged
    | Estimate
    | StacksDumped
    | WorkerInspected
    | TerminalLent
    | TerminalReturned
    | Stopping
    | Fault
    | EngineWarning
    | Ended
    | ControllerExited
    | EngineFailed
)

# The controller.

class EngineError(Exception):
    """The engine could not start. The arguments are what went wrong, and a hint or ``None``."""

def hint_for(errno: int) -> str:
    """What the user can do about an ``OSError``."""

def worker_file(run_folder: Path, worker: int, kind: str) -> Path:
    """``kind`` is input, stacks, log, stdout, stderr, terminal or coverage."""

@final
class Origin:
    """A root keeper that was forked from the controller, until an engine takes it over."""

@final
class Engine:
    """The controller's handle. Commands return at once, except ``suspend`` and ``close``."""

    def __new__(cls, launch: EngineLaunch, origin: Origin | None, waker: int) -> Engine: ...
    def events(self) -> list[Event]:
        """What has happened since the last call. ``waker`` gets a byte when there is more."""

    def begin(self, settings: EngineSettings) -> None: ...
    def resume(self, worker: int) -> None:
        """What the worker waits for, its input or the terminal, is in the run's folder."""

    def close_lost_attempt(
        self, worker: int, reports: list[PhaseReport], wants_retry: bool
    ) -> None: ...
    def stop(self) -> None: ...
    def interrupt(self) -> None: ...
    def interrupt_prompt(self) -> None:
        """Ctrl-C, for the worker that has the terminal."""

    def forbid_holds(self) -> None: ...
    def kill(self) -> None: ...
    def suspend(self) -> None: ...
    def unsuspend(self) -> None: ...
    def dump_stacks(self) -> None: ...
    def estimate(self) -> None: ...
    def close(self) -> None:
        """Ends every process of the run, and waits for that."""

def watchdog_signals() -> tuple[int, int]:
    """Unix only: the signals that ask the controller for its stacks, and interrupt a hang in it."""

@final
class ProcessScope:
    """The processes that this process starts from now on, and their descendants."""

    def __new__(cls, owns_process: bool, kill_on_death: bool) -> ProcessScope: ...
    def close(self) -> None:
        """Leaves out processes that are started later, and undoes process-wide changes."""
    def survivors(self, spared: list[int]) -> list[tuple[int, str]]:
        """The pid and command line of each living process, oldest first."""
    def kill(self, spared: list[int]) -> None: ...
    def release(self) -> None:
        """Lets the remaining processes outlive this one."""

@final
class Watchdog:
    """Calls ``check`` ten times a second from a native thread.

    If the deadline passes, another thread prints all stacks, kills ``scope`` and exits with 1.
    """

    def __new__(cls, check: Callable[[], None], scope: ProcessScope | None) -> Watchdog: ...
    def now(self) -> float:
        """Seconds since the start, without the time for which the process was stopped."""
    def renew(self, seconds: float | None) -> None:
        """Replaces the deadline."""
    def stop_checking(self) -> None:
        """Stops the calls of ``check``. The deadline stays."""
    def stop(self) -> None: ...

# A worker.

# What to do after collecting. A list means: be the template, and reseed these generators in forks.
Reply: TypeAlias = Literal["work", "fingerprint"] | list[int]

@final
class Assignment:
    """One test that a worker is to run."""

    # In this worker's collection. None if it did not collect the test.
    position: Final[int | None]
    # Those that were made in workers which have been lost.
    attempts: Final[int]
    quarantined: Final[bool]

@final
class Moment:
    """A point in time that can be compared with the start of a process."""

@final
class Link:
    """A worker's handle. Any call ends the process if the engine is gone.

    In a test's fork, a call that needs an answer does so too, and the others do nothing. Most
    methods send the ``warden_engine::wire::Message`` of the same name.
    """

    def __new__(cls, address: str) -> Link: ...
    @property
    def number(self) -> int: ...
    @property
    def name(self) -> str: ...
    @property
    def may_be_fingerprinted(self) -> bool: ...
    @property
    def folder(self) -> Path: ...
    def is_owner(self) -> bool:
        """False in a process that a test has forked."""

    def await_reply(self) -> Reply:
        """Blocks until the engine lets the worker go on."""

    def collecting(self, items: int, units: int) -> None: ...
    def collected(self, suite: CollectedSuite | None, payload: bytes) -> None: ...
    def fingerprint(
        self, obstacle: tuple[str, bool] | None, walk: HeapWalk, generators: list[int]
    ) -> None: ...
    def serve_as_template(self) -> Link:
        """Returns only in the forks, each with a link of its own. Unix only."""

    def claim(
        self, need: Literal["ahead", "soon", "now"]
    ) -> Assignment | Literal["later", "finish"]: ...
    def start(self, limit: float | None, payload: bytes) -> bool:
        """False if the run or this worker has been stopped since the claim."""

    def enter(self, phase: Phase) -> None: ...
    def report(self, report: PhaseReport, payload: bytes) -> None: ...
    def restart(self, after_failure: bool) -> None: ...
    def finish(self, seconds: float) -> None: ...
    def forward(self, payload: bytes) -> None:
        """Queued until the next flush, which comes before any more test code runs."""

    def flush(self) -> None: ...
    def fault(self, text: str) -> None: ...
    def fixture_start(self, set_up: str) -> None: ...
    def fixture_cost(self, definition: str, seconds: float) -> None: ...
    def measure_usage(self) -> None:
        """From here on, the CPU time and memory of each attempt are measured."""

    def set_clock(self, limit: float | None, spent: float = 0.0) -> None: ...
    def stop_clock(self, limit: float | None, for_debugger: bool) -> None:
        """The worker times out unless it starts the clock, or stops it anew, within ``limit``."""

    def start_clock(self) -> None: ...
    def held_slots(self) -> list[tuple[str, list[int]]]:
        """What the running test holds of each resource. Blocks for the answer."""

    def cancel_timeout(self) -> bool:
        """Asks to go on, because a debugger is attached. Blocks for the answer."""

    def borrow_terminal(self) -> bool:
        """Blocks until it is this worker's turn. False if that will never come."""

    def return_terminal(self, quit: bool) -> None: ...
    def now(self) -> Moment: ...
    def share_processes(self, since: Moment) -> None:
        """Processes started since then belong to the run, and survive a kill of this worker."""

    def answered(self) -> None: ...
    def has_reporters(self) -> None:
        """If this worker is lost in a test, another ends its session, even with no test left."""

    def drained(self, wait: bool) -> None: ...
    def session_finished(self, exit_code: int) -> None: ...
    def done(self) -> None: ...
    def stop_run(self) -> None: ...
    def is_run_stopped(self) -> bool: ...
    def is_terminating(self) -> bool: ...
    def is_interrupted(self) -> bool: ...

@final
class HeapWalk:
    """A digest of the values that are reached through each name of each namespace."""

    def __new__(
        cls, namespaces: list[tuple[str, dict[Any, Any], bool]], skipped: list[Any], rules: object
    ) -> HeapWalk: ...

# Any process.

def start_log(path: str) -> None: ...
def log(text: str) -> None: ...
def logical_cpus() -> int: ...
def physical_cpus() -> int: ...
def create_state_folder(path: Path) -> None:
    """Creates a folder such as ``.pytest_warden``, which git then ignores."""

# `runtime.private` wraps these three.
def private_temp_folder(parent: str) -> Path: ...
def create_private_folder(path: Path) -> None: ...
def write_private_file(path: Path, content: bytes) -> None: ...

# These four are out of the reach of whatever a test does to Python's own.
def monotonic() -> float: ...
def wall_time() -> float: ...
def environment() -> dict[str, str]: ...
def exit_now(code: int) -> NoReturn: ...
def untrack(root: object, is_followed: Callable[[type], bool]) -> None:
    """Has the garbage collector skip ``root``, and what it reaches through the followed types."""

def exit_interpreter() -> NoReturn:
    """Shuts Python down in full, and exits with 0, without unwinding the stack."""

def exit_process() -> NoReturn:
    """Exits with 0 through the C library, so that its files are flushed too."""

# These four exist on Unix only.
def fork_origin() -> Origin | Link:
    """Forks the root keeper. Returns in the controller, and again in each worker forked from it."""

def keep_root() -> NoReturn: ...
def worker_signals() -> tuple[int, int]:
    """The signals that ask a worker for its stacks, and to stop its test."""

def move_to_high_fd(fd: int) -> int: ...

@final
class HookCalls:
    """A hook caller's ``_hookexec``. ``untraced`` is pluggy's own, which foreign plugins get."""

    def __new__(
        cls, manager: object, untraced: object, is_own: Callable[..., bool]
    ) -> HookCalls: ...
    def __call__(self, *args: Any, **kwargs: Any) -> Any: ...

@final
class Shortcut:
    """Calls ``stock``, with no frame in between, if ``attempt`` returns ``NotImplemented``."""

    def __new__(cls, attempt: Callable[..., Any], stock: Callable[..., Any]) -> Shortcut: ...
    def __call__(self, *args: Any, **kwargs: Any) -> Any: ...

@final
class WatchedNames:
    """Remembers the object that each name has in its namespace."""

    def __new__(cls, names: list[tuple[Any, str]]) -> WatchedNames: ...
    def are_unchanged(self) -> bool: ...

@final
class Wrapper:
    """A hook wrapper. ``enter`` returns the part after the ``yield``, or ``None`` for ``stock``."""

    def __new__(cls, enter: Callable[..., Any], stock: Callable[..., Any]) -> Wrapper: ...
    def __call__(self, *args: Any, **kwargs: Any) -> Any: ...

@final
class AuditHook:
    """For ``sys.addaudithook``. It runs no Python for an event that has no handler."""

    def __new__(cls, handlers: dict[str, Callable[[str, tuple[Any, ...]], None]]) -> AuditHook: ...
    def __call__(self, event: str, args: tuple[Any, ...]) -> None: ...

@final
class RawFile:
    """Reaches a file that Python has opened, by its descriptor or Windows handle."""

    def __new__(cls, handle: int) -> RawFile: ...
    def read(self) -> bytes:
        """The whole file, except the middle of one that is over 4 MiB."""

    def append(self, bytes: bytes) -> None: ...
    def clear(self) -> None: ...
    def identity(self) -> int: ...

@final
class FileLock:
    """A lock that the system releases when its holder dies."""

    def __new__(cls, path: Path) -> FileLock: ...
    def __enter__(self) -> None: ...
    def __exit__(self, *_exception: object) -> None: ...

def run_hosted(root_keeper: Program, program: Program) -> tuple[int, str]:
    """Returns the program's exit code and output. It ends with this process, however that ends."""

def connect_to_host(address: str) -> None:
    """In a process that a host has started: on Windows, lets that host raise SIGINT here."""

# Feature: changed. crates/warden-changed documents the methods.

@final
class ChangedSelection:
    """Reads and checks the record. A bad pattern raises ``ValueError``."""

    plan: Final[bytes]
    is_idle: Final[bool]
    is_brief: Final[bool]
    changed_files: Final[list[Path]]
    def __new__(
        cls,
        folders: object,
        settings: list[tuple[str, str]],
        import_path: list[str],
        command: str | None,
        compiles: Callable[[Path], bool],
    ) -> ChangedSelection: ...
    def start_recording(self, declared: list[str]) -> None: ...
    def follow(self, log: Path) -> None: ...
    def save(self, passed: list[tuple[str, float]], failed: list[str]) -> str | None:
        """Returns why the passes were left out, if they were."""

@final
class Tracer:
    """Records what this process uses. ``by`` is project, library or pytest."""

    def __new__(
        cls,
        folders: object,
        describe: Callable[[CodeType], None],
        report_returns: Callable[[CodeType], None],
        kind_of_file: Callable[[str], str],
        builtins: list[object],
        on_builtin: Callable[[object, object], None],
        disable: object,
    ) -> Tracer: ...
    def on_start(self, code: CodeType, _offset: int) -> object: ...
    def on_resume(self, code: CodeType, _offset: int, _exception: object = None) -> None: ...
    def on_leave(self, code: CodeType, _offset: int, _value: object) -> None: ...
    def on_call(self, code: CodeType, _offset: int, callable: object, first: object) -> None: ...
    def __call__(self, frame: FrameType, event: str, argument: object) -> None: ...
    @staticmethod
    def profile_function() -> int:
        """The address of a function for ``PyEval_SetProfile``, whose object is the tracer."""

    def follow_module(
        self, code: CodeType, path: str, is_tests: bool | None, without_outline: Callable[[], None]
    ) -> None:
        """``is_tests`` is ``None`` for a library's module.

        Any other calls ``without_outline`` as it starts, unless it is a source file of the project.
        """

    def follow_function(
        self, code: CodeType, path: str, is_tests: bool, is_resumable: bool, is_cached: bool
    ) -> bool:
        """Returns whether the tracer must be told when the function ends."""

    def follow_constructor(self, code: CodeType) -> None:
        """For a foreign ``__init__``, which tells only that its object is new."""

    def follow_with(self, code: CodeType, handler: Callable[[], None]) -> None: ...
    def running(self, code: CodeType) -> bool:
        """Counts the code as used. False if it is not followed."""

    def begin_test(self, nodeid: str, signature: int, module: Path) -> int: ...
    def begin_fixture(self) -> int: ...
    def reopen(self, scope: int) -> None: ...
    def close(self, scope: int, is_over: bool) -> None: ...
    def inherit(self, scope: int) -> None: ...
    def is_in_test(self) -> bool: ...
    def is_in_cached_call(self) -> bool: ...
    def access(self, path: str, access: str, by: str) -> None:
        """``access`` is read, check, stat, list, replace, modify or mkdir."""

    def count_open(self, path: str) -> None: ...
    def loaded(self, path: str) -> None: ...
    def module_lookup(self, folder: str, name: str) -> None: ...
    def variable(self, name: str | None, by: str) -> None: ...
    def pattern(self, pattern: str) -> None: ...
    def fixture(self, name: str) -> None: ...
    def module_object(self, name: str | None, by: str) -> None: ...
    def unobserved(self, what: str) -> None: ...
    def unobserved_in_collection(self, what: str) -> None: ...
    def add_own_folder(self, folder: Path) -> None: ...
    def flush(self, log: Path) -> None: ...
    def set_plan(self, plan: bytes) -> None: ...
    def left_out(self, file: Path) -> list[float] | None:
        """The times of the file's tests, if it need not be collected."""

    def choose(
        self,
        tests: list[tuple[str, str, int, int | None, bool]],
        files: list[Path],
        modules: list[str],
        options: str,
        is_repeatable: bool,
    ) -> list[tuple[int, str | None, float]]:
        """For each test: its signature's digest, the reason to run it, or else its last time."""

# Feature: cluster.

def start_hub(
    launch: EngineLaunch, node_timeout: float, waker: int
) -> tuple[Engine, HubConnection]: ...

@final
class LookupLog:
    """Logs what a node's worker needs, if the node lacks it. No method raises an error."""

    def __new__(cls, file: Path, mirror: Path, root: Path) -> LookupLog: ...
    @staticmethod
    def overwrite(path: bytes) -> None: ...
    def need_contents(self, path: bytes) -> None: ...
    def need_path(self, path: bytes) -> None: ...
    def need_module(self, name: str) -> None: ...

@final
class ProjectCopy:
    """A node's copy of the project, with a placeholder for each file that git ignores."""

    def __new__(cls, archive: bytes, root: Path) -> ProjectCopy: ...
    def serve_as_node(
        self,
        launch: EngineLaunch,
        workers: int,
        hub_timeout: float,
        paths: list[tuple[str, str]],
        lookup_log: Path,
    ) -> None:
        """Talks to the hub through standard input and output, until the run ends or is cut off."""

@final
class HubConnection:
    """Between the hub and the transport. Nodes are numbered as they are found."""

    def pack(
        self,
        root: Path,
        include: list[str],
        exclude: list[str],
        unreturned: list[str],
        also_sent: list[Path],
        modules: set[str],
    ) -> bytes:
        """The archive for ``ProjectCopy``. Raises ``ValueError`` with a text for the user."""

    def demand(self) -> int:
        """The work that is left, as a number of Dask tasks."""

    def found(self, node: int, name: str) -> None: ...
    def refused(self, node: int, reason: str) -> None: ...
    def frame(self, node: int, frame: bytes) -> None: ...
    def gone(self, node: int, reason: str) -> None: ...
    def abort(self, reason: str) -> None: ...
    def next_outgoing(self) -> tuple[int, bytes | bool] | None:
        """A frame, or the node's dismissal and whether it may return. ``None`` after the run."""

# Feature: debug.

def serve_mcp(
    root_keeper: Program, pytest: Callable[[str, list[str], Path], Program], command: Program
) -> None:
    """``pytest`` gets the test, its arguments and the folder for snapshots."""

@final
class Relay:
    """Serves editors on ``port``. Held workers connect with ``key``, and wait for their turn."""

    port: Final[int]
    key: Final[str]
    def __new__(cls, engine: Engine, port: int, hold: float, from_start: bool) -> Relay: ...
    def close(self) -> None: ...

# Feature: event_log.

@final
class EventLogWriter:
    """Subscribes a file to the engine's events."""

    def __new__(cls, engine: Engine, path: Path) -> EventLogWriter: ...
    def finish(self, exit_code: int) -> str | None:
        """Writes the last line. Returns the error, if any write has failed."""

@final
class EventLogReader:
    """Raises ``ValueError`` for a file that it cannot read."""

    def __new__(cls, path: Path) -> EventLogReader: ...
    def next_event(self) -> Event | None: ...

# Feature: poolwatch.

@final
class Recording:
    """A run's timeline, from the engine's events or from an ``ObservationLog``."""

    def __new__(cls, engine: Engine) -> Recording: ...
    @staticmethod
    def from_observation_log(path: str, at: float, has_crashed: bool) -> Recording:
        """The last two arguments close the attempts that were still open."""

    @property
    def slots(self) -> int: ...
    def report(self, given: object) -> tuple[list[str], list[str]]:
        """Writes the files. Returns the terminal's lines, and a text for each failed write."""

@final
class ObservationLog:
    """What pytest's hooks show of a run without an engine, in a file that outlives a crash."""

    def __new__(cls, path: str) -> ObservationLog: ...
    def selected(self, ids: list[bytes], ignored: bool) -> None: ...
    def start(self, id: bytes, at: float) -> None: ...
    def report(
        self, id: bytes, worker: str, phase: int, outcome: str, span: tuple[float, float]
    ) -> None: ...
    def finish(self, id: bytes, at: float) -> None: ...
    def loss(self, id: bytes, kind: LossKind) -> None: ...
    def crash(self, id: bytes, worker: str, at: float) -> None: ...
    def close(self) -> None: ...

# Feature: replay.

@final
class RunRecorder:
    """Gathers each worker's attempts from the engine's events."""

    def __new__(cls, engine: Engine) -> RunRecorder: ...
    def write(self, path: Path, header: str, ids: str, prunes: bool) -> None:
        """``header`` is JSON. ``ids`` are joined by zero bytes. Without an attempt, no file."""

def have_passed(history: Path, ids: list[bytes]) -> list[bool]: ...
def hash_secret() -> bytes | None:
    """What this Python's hashes of strings are made with, if a later Python can be given it."""

def give_hash_secret_to_next_program(secret: bytes) -> None: ...
def explain(runner: object, suspects: object) -> tuple[str, bool]:
    """The verdict as JSON, and whether the search ended before a ``TimeoutError``."""

@final
class StepSpawner:
    """Starts supervised processes. ``folder`` is removed at the end, however that comes."""

    def __new__(cls, root_keeper: Program, folder: Path) -> StepSpawner: ...
    def start(self, program: Program) -> StepProcess: ...
    def close(self) -> None: ...

@final
class StepProcess:
    def exits_within(self, seconds: float) -> bool: ...
    def interrupt(self) -> None: ...
    def kill(self) -> None:
        """Returns once the process and all that it has started are gone."""

    def output(self) -> str: ...
    def fork(self, line: str) -> StepProcess:
        """For a process that has called ``serve_forks``."""

def serve_forks() -> str:
    """In a host's process, on Unix. Returns in each fork, with the line that the host gave it."""

def journal_protect(folder: Path, path: Path) -> bool:
    """Keeps a copy of what is at the path, or notes that nothing is."""

def journal_entries(folder: Path) -> list[tuple[Path, Path | None]]: ...
def journal_undo(folder: Path, only: Path | None) -> None: ...

# Feature: shards.

def shards(suite: CollectedSuite, timings: dict[bytes, float], count: int) -> list[list[int]]: ...
def shard_faults(
    summaries: Sequence[object], run: tuple[str, str | None] | None, outputs: list[str]
) -> list[str]:
    """Why these shards' results are not those of one whole run. The rest describes the merge."""

def shard_run(given: str | None) -> tuple[str, str | None] | None:
    """The run's id, and the CI system's variable if that gave it."""

@final
class Inventory:
    """The rootdir's files at the start of a shard. Raises ``ValueError`` for a bad pattern."""

    def __new__(cls, root: Path, ignored: list[str]) -> Inventory: ...
    def finish(self, log: AccessLogReader, python: list[Path]) -> str:
        """The shard's files and its use of them, as JSON. ``python`` has folders to leave out."""

# Features: shards and watch.

@final
class AccessLog:
    """Appends what this process is about to read and write to a log, which must exist."""

    def __new__(cls, log: str) -> AccessLog: ...
    def read(self, path: str) -> None: ...
    def listed(self, folder: str, by_project: bool) -> None: ...
    def wrote(self, path: str) -> None:
        """For a folder, this covers everything in it."""

    def touched(self, path: str) -> None:
        """Like ``wrote``, unless the path is a folder that exists."""

    def imported(self, module: str) -> None: ...
    def spawned(self, arguments: list[str]) -> None: ...
    def project_folder(self, folder: str) -> None: ...
    def import_folder(self, folder: str) -> None: ...

@final
class AccessLogReader:
    """Keeps a log open, so that it can be read after its folder has been removed."""

    def __new__(cls, log: Path) -> AccessLogReader: ...

# Feature: watch.

@final
class Host:
    """Starts a controller for each run, watches files and serves the dashboard."""

    def __new__(cls, given: object) -> Host: ...
    def interrupt(self, then_exit: bool) -> None: ...
    def wait(self, seconds: float) -> int | None:
        """The exit code, once the host has ended."""

@final
class Feed:
    """Passes the engine's events to the host, and the host's commands to the engine."""

    def __new__(cls, engine: Engine, key: str, run: int) -> Feed: ...
    def send(self, json: bytes) -> None: ...
    def close(self) -> None:
        """Waits until the host has read everything."""
