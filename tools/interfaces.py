#!/usr/bin/env python3
"""Times each way into warden on a suite of the usual size, and on one ten times as large."""

import argparse
import os
import select
import shutil
import signal
import subprocess
import time
import urllib.request
from collections.abc import Callable
from pathlib import Path

import suites
import timing
import workloads

TESTS_PER_FILE = 100
LIMIT = 300
WARDEN = [*suites.pytest_command("warden"), "-q", "--warden", "-n2"]
COMMAND = [str(suites.PYTHON), "-m", "pytest_warden"]
PASSING, FAILING = "pass", "assert [1, 2] == [1, 3]"
PRINTING = "print('x' * 20_000)"

Figures = tuple[float, int]


def write_suite(body: str, tests: int) -> Path:
    folder = suites.WORK / "interfaces"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    (folder / "pytest.ini").write_text("[pytest]\n")
    for number in range(tests // TESTS_PER_FILE):
        (folder / f"test_{number:04}.py").write_text(workloads.functions([body] * TESTS_PER_FILE))
    run([*WARDEN, "--collect-only"], folder)  # For the bytecode.
    return folder


def run(command: list[str], folder: Path, code: int = 0) -> Figures:
    """Seconds and peak bytes from one run, so the sampling of memory is part of the time."""
    measured = timing.measure(command, folder, suites.environment(), LIMIT, memory=True)
    if measured.code != code or measured.seconds is None:
        raise SystemExit(f"{command} ended with {measured.code}:\n{measured.output[-2000:]}")
    return measured.seconds, measured.peak_bytes


def with_flags(body: str, *flags: str) -> Callable[[int], Figures]:
    return lambda tests: run([*WARDEN, *flags], write_suite(body, tests), int(body == FAILING))


def merge(tests: int) -> Figures:
    folder = write_suite(PASSING, tests)
    for number in (1, 2):
        run([*WARDEN, f"--warden-shard={number}/2"], folder)
    return run([*COMMAND, "merge", ".", "--junitxml=junit.xml"], folder)


def check(tests: int) -> Figures:
    plugins = suites.pytest_command("warden")[3:]
    return run([*COMMAND, "check", "--", *plugins, "-n2"], write_suite(PASSING, tests))


class Host:
    """Watch mode with the dashboard, once its first run has ended."""

    def __init__(self, tests: int) -> None:
        self.folder = write_suite(PASSING, tests)
        command = [*WARDEN, "--warden-watch", "--warden-ui"]
        self._process = subprocess.Popen(
            command, cwd=self.folder, env=suites.environment(), stdout=subprocess.PIPE
        )
        self.address = self.read_until(b"to quit)").rpartition(b" at ")[2].split()[0].decode()

    def read_until(self, text: bytes) -> bytes:
        output, pipe = b"", self._process.stdout
        while text not in output:
            if not select.select([pipe], [], [], LIMIT)[0] or not (more := pipe.read1()):
                raise SystemExit(f"watch mode never printed {text}:\n{output[-2000:]}")
            output += more
        return output

    def measure(self, action: Callable[[], object]) -> Figures:
        began = time.perf_counter()
        action()
        figures = time.perf_counter() - began, timing.tree_bytes(os.getpid())
        self._process.send_signal(signal.SIGINT)
        self._process.communicate()
        return figures


def save(tests: int) -> Figures:
    host = Host(tests)
    (host.folder / "test_0000.py").write_text(workloads.functions([FAILING]))
    return host.measure(lambda: host.read_until(b"F"))


def dashboard(tests: int) -> Figures:
    host = Host(tests)
    address = f"{host.address}api/update?version=0&epoch=0&cursor=0"
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    return host.measure(lambda: direct.open(address).read())


# For each interface: its usual number of tests, and how to time it.
INTERFACES: dict[str, tuple[int, Callable[[int], Figures]]] = {
    "passing": (2000, with_flags(PASSING)),
    "failing": (500, with_flags(FAILING)),
    "output": (2000, with_flags(PRINTING)),
    "junit": (2000, with_flags(PASSING, "--junitxml=junit.xml")),
    "html": (2000, with_flags(PASSING, "--poolwatch-html=report.html")),
    "snapshots": (200, with_flags(FAILING, "--warden-snapshots=snapshots")),
    "merge": (2000, merge),
    "check": (2000, check),
    "save": (2000, save),
    "dashboard": (2000, dashboard),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="INTERFACE", help=", ".join(INTERFACES))
    parser.add_argument("--no-install", action="store_true", help="use what is installed")
    options = parser.parse_args()
    if not options.no_install:
        suites.install()
    timing.adopt_orphans()
    for name in options.names or INTERFACES:
        usual, measure = INTERFACES[name]
        figures = [measure(tests) for tests in (usual, 10 * usual)]
        cells = [f"{seconds:.2f} s, {size / 1e6:.0f} MB" for seconds, size in figures]
        print(f"| {name} | {usual:,} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
