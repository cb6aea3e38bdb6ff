#!/usr/bin/env python3
"""Runs seeded suites of hangs, crashes and leaks, while killing workers, keepers and the template.

In every run each test must have exactly one result, no test may be falsely green, no process may
survive, and a bystander must be untouched. Linux only.
"""

import argparse
import collections
import contextlib
import ctypes
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from xml.etree import ElementTree

import timing

LIMIT = 120
INTERRUPTED = 2
# Some builds of Python, such as conda-forge's, have no function for this system call.
PIDFD_SEND_SIGNAL = 424
HEAD = """\
import ctypes, os, subprocess, time, pytest
KEPT = []
@pytest.fixture(scope="session", autouse=True)
def session():
    yield
def log(event, n):
    with open("log", "a") as file:
        file.write(f"{event} {n}\\n")
def deadlock():
    mutex = ctypes.create_string_buffer(64)
    for _ in range(2):
        ctypes.PyDLL(None).pthread_mutex_lock(mutex)
"""
GOOD = [
    "pass",
    "time.sleep(0.05)",
    "KEPT.append(b'x' * (20 << 20)); time.sleep(0.1)",
    "subprocess.Popen(['sleep', '999'])",
    "os.system('(setsid env -i /bin/sleep 999 &)')",
]
BAD = [
    "assert False",
    "time.sleep(999)",
    "deadlock()",
    "subprocess.Popen(['sleep', '999'], start_new_session=True); deadlock()",
    "os._exit(0)",
    "ctypes.string_at(0)",
    "os.fork() and os.abort(); time.sleep(999)",
]
MARKS = [
    *(
        "",
        "",
        "",
        "",
        "warden_lock('a')",
        "warden_group('a')",
        "warden_group('b')",
        "warden_serial",
    ),
    *("warden_resource('gpu')", "warden_resource('gpu', 2)", "warden_cpus(2)", "warden_cpus(9)"),
]


def write_suite(folder: Path, rng: random.Random) -> list[bool]:
    """Returns, for each test, whether it passes when left alone."""
    bad_share = rng.choice([0, 0.1, 0.25])
    good = [rng.random() >= bad_share for _ in range(rng.randint(5, 40))]
    text = HEAD + rng.choice(["", "", "NAME = os.getpid()\n"])
    for n, is_good in enumerate(good):
        mark = rng.choice(MARKS)
        text += f"@pytest.mark.{mark}\n" if mark else ""
        body = rng.choice(GOOD if is_good else BAD)
        text += f"def test_{n}():\n    log('start', {n})\n    {body}\n    log('end', {n})\n"
    (folder / "test_chaos.py").write_text(text)
    (folder / "pytest.ini").write_text("[pytest]\nfilterwarnings = ignore\n")
    return good


def kill_one(controller: int, rng: random.Random) -> bool:
    """The handle is taken first, so that a pid which passes to a stranger is never signalled."""
    pids = timing.descendants(controller)
    with contextlib.suppress(OSError, IndexError):
        victim = rng.choice(
            [p for p in pids if b"sleep" not in Path(f"/proc/{p}/comm").read_bytes()]
        )
        handle = os.open(f"/proc/{victim}", os.O_RDONLY)
        try:
            if victim in timing.descendants(controller):
                send = ctypes.CDLL(None).syscall
                return send(PIDFD_SEND_SIGNAL, handle, signal.SIGKILL, None, 0) == 0
        finally:
            os.close(handle)
    return False


def judge(folder: Path, good: list[bool], code: int, kills: int) -> list[str]:
    results = collections.defaultdict(list)
    for case in ElementTree.parse(folder / "junit.xml").iter("testcase"):
        results[case.get("name")].append("failed" if len(case) else "passed")
    log = collections.Counter(
        (folder / "log").read_text().splitlines() if (folder / "log").exists() else []
    )
    if code == INTERRUPTED and kills >= 2 and not log:
        return []  # Both tries at collection were killed, which is reported as its error.
    faults = []
    for n, is_good in enumerate(good):
        outcomes = results.pop(f"test_{n}", [])
        # pytest writes a failed call whose teardown fails too as two entries.
        if len(outcomes) != 1 and not (kills and outcomes == ["failed", "failed"]):
            faults.append(f"test_{n} has the results {outcomes}")
        elif log[f"start {n}"] > 1:
            faults.append(f"test_{n} ran {log[f'start {n}']} times")
        elif outcomes == ["passed"] and not (is_good and log[f"end {n}"]):
            faults.append(f"test_{n} is falsely green")
        elif outcomes != ["passed"] and code == 0:
            faults.append(f"the run is green though test_{n} failed")
        elif outcomes != ["passed"] and is_good and not kills:
            faults.append(f"test_{n} failed for a neighbour's fault")
    # A kill after a worker's last test is an error outside the tests, which fails the run.
    if kills and code:
        results.pop("outside_tests", None)
    return faults + [f"{name} is no test" for name in results]


def run(seed: int, bystander: subprocess.Popen[bytes], totals: collections.Counter[str]) -> bool:
    rng = random.Random(seed)
    with tempfile.TemporaryDirectory() as name, tempfile.TemporaryFile() as output:
        folder = Path(name)
        good = write_suite(folder, rng)
        command = [sys.executable, "-m", "pytest", "-pwarden", "--warden", "--junitxml=junit.xml"]
        command += [f"-n{rng.randint(1, 4)}", "--timeout=1", "--warden-dist=loadgroup"]
        command += [f"--warden-start={rng.choice(['auto', 'auto', 'fork', 'spawn'])}"]
        command += rng.choice([[], ["--warden-work-stealing"]])
        command += ["--warden-resource=gpu=3", *rng.choice([[], ["--warden-memory-budget=30M"]])]
        command += rng.choice([[], ["--warden-changed"]])
        env = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
        controller = subprocess.Popen(command, cwd=folder, env=env, stdout=output, stderr=output)
        kills = 0
        for _ in range(rng.randint(0, 4)):
            time.sleep(rng.uniform(0.05, 0.5))
            kills += kill_one(controller.pid, rng)
        try:
            faults = judge(folder, good, controller.wait(LIMIT), kills)
        except (subprocess.TimeoutExpired, FileNotFoundError) as error:
            controller.kill()
            controller.wait()
            faults = [f"the run did not end well: {error}"]
        if survivors := timing.end_orphans(spare=frozenset([bystander.pid])):
            faults.append(f"{survivors} process(es) survived")
        if bystander.poll() is not None:
            faults.append("the bystander died")
        totals.update(runs=1, tests=len(good), faulty_tests=good.count(False), kills=kills)
        if faults:
            output.seek(0)
            print(output.read().decode(errors="replace"))
            print(f"seed {seed}, {kills} kill(s), {' '.join(command[4:])}: {'; '.join(faults)}")
    return not faults


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--first-seed", type=int, default=0)
    options = parser.parse_args()
    timing.adopt_orphans()
    totals: collections.Counter[str] = collections.Counter()
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as bystander:
        seeds = range(options.first_seed, options.first_seed + options.runs)
        failed = [seed for seed in seeds if not run(seed, bystander, totals)]
    print(", ".join(f"{count} {name.replace('_', ' ')}" for name, count in totals.items()))
    print(f"seeds with a broken guarantee: {failed or 'none'}")
    return int(bool(failed))


if __name__ == "__main__":
    sys.exit(main())
