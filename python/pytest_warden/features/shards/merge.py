"""``pytest-warden merge``: the shards' reports, replayed through one pytest session."""

from __future__ import annotations

import collections
from collections.abc import Iterator
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import pytest

from pytest_warden import _native, fastpath
from pytest_warden.controller import faults
from pytest_warden.controller.forwarding import ReportForwarder
from pytest_warden.fastpath.patcher import Patcher
from pytest_warden.features.shards import timings
from pytest_warden.features.shards.reading import ShardFile, escape_surrogates, is_result_file
from pytest_warden.protocol.messages import RecordedWarning, ReportData
from pytest_warden.pytest_api import reports, terminal
from pytest_warden.pytest_api import session as session_api
from pytest_warden.runtime import reporting_session

_FAULT_NODEID = "pytest-warden merge"


def _files(paths: list[Path]) -> Iterator[Path]:
    for path in paths:
        found = sorted(filter(is_result_file, path.rglob("*"))) if path.is_dir() else [path]
        if not found:
            raise pytest.UsageError(f"there is no result file of a shard in {path}")
        yield from found


def _faults(shard_files: list[ShardFile], run_id: str | None, outputs: list[str]) -> list[str]:
    try:
        # The shards must agree with each other, so one comparison with the checkout is enough.
        any(shard_file.list_files_now() for shard_file in shard_files)
        names = [Path(output).name for output in outputs]
        return _native.shard_faults(shard_files, _native.shard_run(run_id), names)
    except (ValueError, TypeError, LookupError) as error:
        raise pytest.UsageError(f"a result file is damaged: {error}") from None


def run(
    paths: list[Path],
    run_id: str | None,
    new_timings: Path | None,
    reports_by_flag: dict[str, str],
    for_pytest: list[str],
) -> int:
    shard_files = sorted(
        map(ShardFile, _files(paths)), key=lambda file: (not file.is_started, file.shard)
    )
    outputs = [*reports_by_flag.values(), str(new_timings or "")]
    merger = _Merger(shard_files, _faults(shard_files, run_id, outputs))
    args = [f"--override-ini={name}={value}" for name, value in shard_files[0].ini.items()]
    args += ["-q", f"--poolwatch-target={sum(shard_file.workers for shard_file in shard_files)}"]
    args += [f"{flag}={file}" for flag, file in reports_by_flag.items()]
    code = reporting_session.run(merger, [*args, *for_pytest])
    if new_timings and merger.seconds and not merger.faults:
        # A test that no change has affected keeps the time that it had.
        unaffected = {test for file in shard_files for test in file.unaffected}
        earlier = timings.read(new_timings) if unaffected and new_timings.exists() else {}
        kept = {test: seconds for test, seconds in earlier.items() if test in unaffected}
        try:
            timings.write(new_timings, kept | merger.seconds)
        except OSError as error:
            raise pytest.UsageError(f"cannot write {new_timings}: {error.strerror}") from None
    return code


class _Merger:
    """Replaces collection and the test loop with the shards' reports."""

    def __init__(self, shard_files: list[ShardFile], problems: list[str]) -> None:
        self._shard_files = shard_files
        self._origin = min(shard_file.first_start for shard_file in shard_files)
        self._seen: set[str] = set()
        self.faults = problems
        self.seconds: dict[str, float] = collections.defaultdict(float)

    def pytest_collection(self, session: pytest.Session) -> bool:
        session.testscollected = len(self._shard_files[0].collected)
        return True

    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        config, first = session.config, self._shard_files[0]
        Patcher(session.config).install(fastpath.REPORTING)
        if reporter := terminal.reporter(config):
            reporter.write_line(f"warden: merging {len(self._shard_files)} shard(s)")
            for old in (file for file in self._shard_files if not file.has_provenance):
                reporter.write_line(
                    f"warden: {old.file} is of version 1: its run and code are unknown"
                )
            if unaffected := sum(len(file.unaffected) for file in self._shard_files):
                reporter.write_line(f"warden: {unaffected} test(s) were unaffected, and not run")
            if deselected := first.ending.get("deselected", 0) + unaffected:
                reporter.pytest_deselected([SimpleNamespace()] * deselected)  # type: ignore[list-item]
        for shard_file in self._shard_files:
            self._replay(config, shard_file)
        if writer := session_api.junit(config):
            properties = (
                (name, value)
                for shard_file in self._shard_files
                for name, value in shard_file.ending.get("properties", ())
            )
            for name, value in dict.fromkeys(properties):
                writer.add_global_property(name, value)
        problems = self.faults + [
            f"{shard_file.file} ended with exit code {shard_file.exit_code}. "
            + (shard_file.ending["reason"] or "The output of its job says why.")
            for shard_file in self._shard_files
            if shard_file.exit_code and not (shard_file.has_failures and shard_file.exit_code <= 2)
        ]
        if problems:
            # As a report, so that the JUnit file cannot look green either.
            fault = pytest.CollectReport(_FAULT_NODEID, "failed", "\n".join(problems), None)
            config.hook.pytest_collectreport(report=fault)
        return True

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if (worst := max(shard_file.exit_code for shard_file in self._shard_files)) > 1:
            session.exitstatus = worst

    def _replay(self, config: pytest.Config, shard_file: ShardFile) -> None:
        forwarder, seen_in_earlier_shards = ReportForwarder(config), set(self._seen)
        with_result = set(shard_file.ran)
        for kind, value in shard_file.entries():
            if kind not in ("warning", "report"):
                continue
            # Every shard collects the whole suite, and so repeats the messages of collection.
            if key := _collection_key(kind, value):
                self._seen.add(key)
                if key in seen_in_earlier_shards:
                    continue
            if kind == "warning":
                forwarder.warn(RecordedWarning(*_with_tuples(value)))
            elif not _is_setup_without_test(value, with_result):
                self._report(config, shard_file, value)

    def _report(self, config: pytest.Config, shard_file: ShardFile, data: ReportData) -> None:
        if isinstance(data["longrepr"], list):
            data["longrepr"] = tuple(data["longrepr"])
        if "start" not in data:
            config.hook.pytest_collectreport(report=reports.deserialise(config, data))
            return
        # On one timeline, as if the jobs had started together.
        for key in ("start", "stop"):
            data[key] = data[key] and data[key] + self._origin - shard_file.first_start
        data["worker_id"] = f"{shard_file.shard[0]}/{data.get('worker_id', 'main')}"
        report = reports.deserialise(config, data | {"location": tuple(data["location"])})
        # A subtest's report is of a subclass.
        is_phase = type(report) is pytest.TestReport
        place = {"nodeid": report.nodeid, "location": report.location}
        if is_phase and report.when == "setup":
            config.hook.pytest_runtest_logstart(**place)
        config.hook.pytest_runtest_logreport(report=report)
        if is_phase and report.nodeid != faults.NODEID:
            self.seconds[report.nodeid] += report.duration
            if report.when == "teardown":
                config.hook.pytest_runtest_logfinish(**place)


def _collection_key(kind: str, value: Any) -> str | None:
    """Identifies a warning or report from outside the tests. ``None`` for one from a test."""
    if kind == "warning":
        warning = RecordedWarning(*value)
        return None if warning.when == "runtest" else str((warning.category, warning.text))
    return None if "start" in value else str((value["nodeid"], value["outcome"]))


def _is_setup_without_test(report: ReportData, with_result: set[str]) -> bool:
    """Whether this is the setup of a fault, or of a test whose result was cut off.

    pytest's JUnit writer would leave either case out of its count of tests.
    """
    nodeid = escape_surrogates(report["nodeid"])
    is_passed_setup = report.get("when") == "setup" and report["outcome"] == "passed"
    return is_passed_setup and (nodeid == faults.NODEID or nodeid not in with_result)


def _with_tuples(value: Any) -> Any:
    return tuple(map(_with_tuples, value)) if isinstance(value, list) else value
