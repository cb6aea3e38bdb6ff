"""pytest-benchmark: when the only worker is killed, its replacement reports its results too."""

from __future__ import annotations

import sys
from types import SimpleNamespace
from typing import Any, NamedTuple

from pytest_warden.compat import handover
from pytest_warden.protocol.codec import message
from pytest_warden.worker.context import WorkerContext


@message("benchmark")
class Measured(NamedTuple):
    """One finished benchmark."""

    fields: dict[str, Any]
    iterations: int
    timings: list[float]


class Worker:
    """Saves each benchmark for a replacement. With several workers the plugin measures nothing."""

    def __init__(self, worker: WorkerContext) -> None:
        self._worker = worker
        self._config: Any = worker.config
        self._saved = 0

    def pytest_sessionstart(self) -> None:
        earlier = [_rebuild(*parts) for parts in self._worker.received(Measured)]
        self._config._benchmarksession.benchmarks.extend(earlier)
        self._saved = len(earlier)

    def pytest_warden_between_tests(self) -> None:
        benchmarks = self._config._benchmarksession.benchmarks
        for new in benchmarks[self._saved :]:
            fields = new.as_dict(stats=False) | {"has_error": new.has_error}
            self._worker.keep(Measured(fields, new.iterations, new.stats.data))
        self._saved = len(benchmarks)

    def pytest_warden_terminating(self) -> None:
        final_hooks = ["pytest_sessionfinish", "pytest_terminal_summary"]
        handover.leave_to_replacement(
            self._worker, sys.modules["pytest_benchmark.plugin"], final_hooks
        )


def _rebuild(fields: dict[str, Any], iterations: int, timings: list[float]) -> Any:
    fixture = SimpleNamespace(**fields, cprofile_stats=None)
    metadata = sys.modules["pytest_benchmark.stats"].Metadata
    benchmark = metadata(fixture, iterations, fields["options"])
    benchmark.stats.data.extend(timings)
    return benchmark
