"""Running one command to its end, or to a limit, and measuring it. Linux only."""

import contextlib
import ctypes
import dataclasses
import os
import re
import signal
import subprocess
import tempfile
import time
from pathlib import Path

_COUNT = re.compile(r"(\d+) (passed|failed|skipped|xfailed|xpassed|error)")
_SAMPLE_SECONDS = 0.1


@dataclasses.dataclass(frozen=True)
class Measured:
    # None if it reached the limit.
    seconds: float | None
    counts: dict[str, int]
    peak_bytes: int
    survivors: int
    code: int
    output: str


def adopt_orphans() -> None:
    pr_set_child_subreaper = 36
    ctypes.CDLL(None).prctl(pr_set_child_subreaper, 1, 0, 0, 0)


def children(pid: int) -> list[int]:
    found = []
    with contextlib.suppress(OSError):
        for task in Path(f"/proc/{pid}/task").iterdir():
            found += map(int, (task / "children").read_text().split())
    return found


def descendants(pid: int) -> list[int]:
    return [each for child in children(pid) for each in (child, *descendants(child))]


def end_orphans(spare: frozenset[int] = frozenset()) -> int:
    """Returns how many were alive. They are unreaped children, so their ids are their own."""
    alive = 0
    while pids := set(children(os.getpid())) - spare:
        for pid in pids:
            if os.waitpid(pid, os.WNOHANG) == (0, 0):
                alive += 1
                os.kill(pid, signal.SIGKILL)
                os.waitpid(pid, 0)
    return alive


def _proportional_bytes(pid: int) -> int:
    try:
        match = re.search(r"^Pss: +(\d+)", Path(f"/proc/{pid}/smaps_rollup").read_text(), re.M)
    except OSError:
        return 0
    return int(match[1]) * 1024 if match else 0


def tree_bytes(pid: int) -> int:
    """The proportional set size of a process's descendants."""
    return sum(map(_proportional_bytes, descendants(pid)))


def measure(
    command: list[str], folder: Path, env: dict[str, str], limit: float, memory: bool = False
) -> Measured:
    """Sampling memory takes CPU time, so a run is either timed or weighed."""
    with tempfile.TemporaryFile() as log:
        began = time.perf_counter()
        process = subprocess.Popen(
            command, cwd=folder, env=env, stdin=subprocess.DEVNULL, stdout=log, stderr=log
        )
        signal.signal(signal.SIGALRM, lambda *_: process.kill())
        signal.setitimer(signal.ITIMER_REAL, limit)
        peak = 0
        while memory and process.poll() is None:
            peak = max(peak, tree_bytes(os.getpid()))
            time.sleep(_SAMPLE_SECONDS)
        code = process.wait()
        seconds = time.perf_counter() - began
        signal.setitimer(signal.ITIMER_REAL, 0)
        survivors = end_orphans()
        log.seek(0)
        output = log.read().decode(errors="replace")
    last = next((line for line in output.splitlines()[::-1] if _COUNT.search(line)), "")
    counts = {name: int(count) for count, name in _COUNT.findall(last) if int(count)}
    return Measured(seconds if seconds < limit else None, counts, peak, survivors, code, output)
