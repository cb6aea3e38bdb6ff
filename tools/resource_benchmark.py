#!/usr/bin/env python3
"""Measures scheduling by resources, cores and memory, beside xdist.

Run it with a Python that has pytest-warden and pytest-xdist. Linux only.
"""

import argparse
import contextlib
import os
import random
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import timing

LIMIT = 300
WORKERS, GPUS, CORES = 8, 2, 4
# More workers could start three GPU tests, or three of those with four cores.
SAFE_XDIST_WORKERS = 2
# For each kind of test: its mark, its cores, how many there are, and its mean seconds.
KINDS = {
    "plain": ("", 1, 440, 0.2),
    "gpu": ("@pytest.mark.warden_resource('gpu')\n", 1, 40, 0.5),
    "cores": (f"@pytest.mark.warden_cpus({CORES})\n", CORES, 12, 0.75),
}
FILES = 24
CAP, LARGE_TESTS, LARGE_MEBIBYTES = 1 << 30, 8, 400


def pytest(folder: Path, *args: str, launcher: tuple[str, ...] = ()) -> timing.Measured:
    env = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    command = [*launcher, sys.executable, "-m", "pytest", "-q", *args]
    return timing.measure(command, folder, env, LIMIT)


def write_mixed_suite(folder: Path, rng: random.Random) -> float:
    """Returns the seconds that no schedule can beat. The tests sleep, so any machine will do."""
    tests = [
        (kind, mean * rng.uniform(0.25, 1.75))
        for kind, (_, _, count, mean) in KINDS.items()
        for _ in range(count)
    ]
    rng.shuffle(tests)
    texts = ["import time, pytest\n"] * FILES
    for n, (kind, seconds) in enumerate(tests):
        texts[n % FILES] += f"{KINDS[kind][0]}def test_{kind}_{n}(): time.sleep({seconds})\n"
    for n, text in enumerate(texts):
        (folder / f"test_{n:02}.py").write_text(text)
    on_cores = sum(KINDS[kind][1] * seconds for kind, seconds in tests) / WORKERS
    return max(on_cores, sum(seconds for kind, seconds in tests if kind == "gpu") / GPUS)


def mixed(folder: Path, seed: int) -> None:
    bound = write_mixed_suite(folder, random.Random(seed))
    warden = ["-pwarden", "--warden", f"-n{WORKERS}", f"--warden-resource=gpu={GPUS}"]
    xdist = ["-pxdist", f"-n{SAFE_XDIST_WORKERS}"]
    print(f"lower bound: {bound:.2f} s")
    for name, args in [("warden, first run", warden), ("warden", warden), ("xdist", xdist)]:
        run = pytest(folder, *args)
        if run.code or not run.seconds:
            sys.exit(run.output)
        print(f"{name}: {run.seconds:.2f} s, {run.seconds / bound:.2f} of the bound")


@contextlib.contextmanager
def memory_cap() -> Iterator[tuple[str, ...]]:
    """Gives a launcher for commands in a new cgroup, which lies inside this process's own."""
    entries = [line.split(":", 2) for line in Path("/proc/self/cgroup").read_text().splitlines()]
    own = {controllers: path for _, controllers, path in entries}
    parent, limit = (
        (f"/sys/fs/cgroup/memory{own['memory']}", "memory.limit_in_bytes")
        if "memory" in own
        else (f"/sys/fs/cgroup{own['']}", "memory.max")
    )
    cgroup = Path(tempfile.mkdtemp(prefix="warden-benchmark-", dir=parent))
    try:
        (cgroup / limit).write_text(str(CAP))
        yield "sh", "-c", 'echo $$ >"$0" && exec "$@"', str(cgroup / "cgroup.procs")
    finally:
        cgroup.rmdir()


def memory(folder: Path, _seed: int) -> None:
    for n in range(LARGE_TESTS):
        (folder / f"test_{n}.py").write_text(
            "import time, pytest\n"
            f"def test_large(): block = b'x' * ({LARGE_MEBIBYTES} << 20); time.sleep(0.5)\n"
            "@pytest.mark.parametrize('n', range(8))\ndef test_small(n): time.sleep(0.1)\n"
        )
    warden = ["-pwarden", "--warden", "-n4"]
    runs = [("xdist", ["-pxdist", "-n4"]), ("warden, first run", warden), ("warden", warden)]
    with memory_cap() as launcher:
        for name, args in runs:
            run = pytest(folder, *args, launcher=launcher)
            is_named = "because memory ran out" in run.output
            print(f"{name}: {run.seconds:.2f} s, {run.counts}, names the kernel's kill: {is_named}")


def main() -> None:
    tasks = {"mixed": mixed, "memory": memory}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=tasks, help="memory needs the right to make a cgroup")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    timing.adopt_orphans()
    with tempfile.TemporaryDirectory() as folder:
        tasks[options.task](Path(folder), options.seed)


if __name__ == "__main__":
    main()
