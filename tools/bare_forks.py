"""The benchmark's reference, as a plugin: the least that two forks of stock pytest can take.

It collects once with the garbage collector off and freezes the heap. The forks share out runs of
tests, supervise nothing and report nothing but their counts.
"""

import collections
import gc
import os
import pickle

import pytest

FORKS = 2
RUNS = 200

gc.disable()


@pytest.hookimpl(tryfirst=True)
def pytest_runtestloop(session):
    gc.freeze()
    gc.enable()
    size = max(1, len(session.items) // RUNS)
    todo, announce = os.pipe()
    for start in range(0, len(session.items), size):
        os.write(announce, start.to_bytes(4, "little"))
    os.close(announce)
    totals = collections.Counter(skipped=len(_reporter(session).stats.get("skipped", [])))
    for results in [_fork(session, todo, size) for _ in range(FORKS)]:
        totals.update(pickle.load(results))
        os.wait()
    summary = ", ".join(f"{count} {name}" for name, count in totals.items() if name and count)
    os.write(1, f"\n{summary} in 0s\n".encode())
    os._exit(0)


def _reporter(session):
    return session.config.pluginmanager.get_plugin("terminalreporter")


def _fork(session, todo, size):
    results, send = os.pipe()
    if os.fork():
        os.close(send)
        return os.fdopen(results, "rb")
    config, items, counter = session.config, session.items, _Counter()
    config.pluginmanager.unregister(_reporter(session))
    config.pluginmanager.register(counter)
    capture = config.pluginmanager.get_plugin("capturemanager")
    capture.stop_global_capturing()
    capture.start_global_capturing()
    capture.suspend_global_capture()
    config._tmp_path_factory._basetemp = None

    def claimed():
        while start := os.read(todo, 4):
            start = int.from_bytes(start, "little")
            yield from items[start : start + size]

    mine = claimed()
    item = next(mine, None)
    while item is not None:
        following = next(mine, None)
        config.hook.pytest_runtest_protocol(item=item, nextitem=following)
        item = following
    os.write(send, pickle.dumps(counter.counts))
    os._exit(0)


class _Counter:
    def __init__(self):
        self.counts = collections.Counter()

    def pytest_runtest_logreport(self, report):
        if report.when == "call" or not report.passed:
            expected = (
                {"skipped": "xfailed", "passed": "xpassed"} if hasattr(report, "wasxfail") else {}
            )
            outcome = expected.get(report.outcome, report.outcome)
            self.counts["errors" if report.failed and report.when != "call" else outcome] += 1
