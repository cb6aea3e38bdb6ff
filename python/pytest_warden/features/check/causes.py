"""The likely causes of a difference, each with what the user can do about it."""

from __future__ import annotations

import dataclasses


@dataclasses.dataclass(frozen=True)
class Cause:
    """A heading under which differences are listed."""

    title: str
    hint: str


TIMEOUT = Cause(
    "Exceeds its deadline under warden",
    "Raise --timeout, or give the test its own with @pytest.mark.timeout(SECONDS). If the test "
    "waits for what a parallel test holds, mark both with @pytest.mark.warden_lock(NAME).",
)
CRASH = Cause(
    "Crashes its worker",
    "Run the test with --warden to see the stack of the crash, and try --warden-start=spawn.",
)
MEMORY = Cause("Exceeds the memory limit", "Raise --warden-max-memory.")
ENDS_PLAIN_RUN = Cause(
    "Hangs or crashes plain pytest",
    "Fix the test, or leave it out with --deselect to compare the tests after it. If it is only "
    "slow, raise check's --hang-limit.",
)
FLAKY = Cause(
    "Flaky in plain pytest too",
    "Two plain runs disagree. Look for randomness, timing, or files that an earlier run has left.",
)
NEEDS_OTHER_TEST = Cause(
    "Depends on another test: alone, its outcome changes in plain pytest too",
    "Move what the tests share into a fixture, or keep them on one worker with "
    "--warden-dist=loadfile.",
)
ORDER = Cause(
    "Depends on the order: after its worker's other tests, it changes in plain pytest too",
    "An earlier test leaves state behind. Restore that state in a fixture, or keep each file on "
    "one worker with --warden-dist=loadfile.",
)
COLLISION = Cause(
    "Collides with a parallel test: with one worker, the outcome is plain pytest's",
    "Give each worker its own file, port or database (see the tmp_path and worker_id fixtures), "
    "or mark the tests with @pytest.mark.warden_lock(NAME) or @pytest.mark.warden_serial.",
)
PARALLEL_LOADING = Cause(
    "Differs only with several workers, outside any test's own run",
    "Each worker imports the conftests and test modules, and runs the session hooks. Look there "
    "for a shared file or port, or for code that asks whether it runs under xdist.",
)
ONE_WORKER = Cause(
    "Differs even with one worker",
    "Try --warden-start=spawn. Unless your code asks whether it runs under warden, this is "
    "probably a fault in warden: please report it.",
)
UNEXAMINED = Cause(
    "Depends on the order or collides with a parallel test: too many to try each",
    "Try --warden-dist=loadfile, or run check on fewer tests.",
)
UNKNOWN = Cause(
    "No cause found: the run that was to show it stopped early",
    "Run check again, on fewer tests.",
)
