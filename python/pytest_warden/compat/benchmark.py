"""pytest-benchmark: the only worker's replacement reports what was measured before the kill too."""

from __future__ import annotations

import sys
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import pytest

from pytest_warden.compat import handover

if TYPE_CHECKING:
    from pytest_warden.worker.session import Worker as WorkerSession


class Worker:
    """Hands each finished benchmark over. With several workers the plugin measures nothing."""

    _worker: WorkerSession

    def __init__(self, config: pytest.Config) -> None:
        self._config: Any = config
        self._handed_over = 0

    def pytest_warden_worker_configure(self, worker: WorkerSession) -> None:
        self._worker = worker

    def pytest_sessionstart(self) -> None:
        earlier = [_rebuild(*parts) for parts in handover.kept(self._worker, "benchmarks")]
        self._config._benchmarksession.benchmarks.extend(earlier)
        self._handed_over = len(earlier)

    def pytest_warden_between_tests(self) -> None:
        benchmarks = self._config._benchmarksession.benchmarks
        for new in benchmarks[self._handed_over :]:
            fields = new.as_dict(stats=False) | {"has_error": new.has_error}
            handover.keep(self._worker, "benchmarks", (fields, new.iterations, new.stats.data))
        self._handed_over = len(benchmarks)

    def pytest_warden_condemned(self) -> None:
        ending = ["pytest_sessionfinish", "pytest_terminal_summary"]
        handover.leave_to_replacement(self._worker, sys.modules["pytest_benchmark.plugin"], ending)


def _rebuild(fields: dict[str, Any], iterations: int, timings: list[float]) -> Any:
    fixture = SimpleNamespace(**fields, cprofile_stats=None)
    metadata = sys.modules["pytest_benchmark.stats"].Metadata
    benchmark = metadata(fixture, iterations, fields["options"])
    benchmark.stats.data.extend(timings)
    return benchmark
