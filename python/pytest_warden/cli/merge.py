"""``pytest-warden merge``: the shards' reports, replayed through one pytest session."""

from __future__ import annotations

import collections
import os
from collections.abc import Iterator
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import pytest

from pytest_warden import _native
from pytest_warden.controller.replay import Replay
from pytest_warden.private import reports, terminal
from pytest_warden.private import session as private
from pytest_warden.shards import timings
from pytest_warden.shards.reading import Account, is_result_file

_SPLIT_FAULTS = "pytest-warden merge"


def _files(paths: list[Path]) -> Iterator[Path]:
    for path in paths:
        found = sorted(filter(is_result_file, path.rglob("*"))) if path.is_dir() else [path]
        if not found:
            raise pytest.UsageError(f"there is no result file of a shard in {path}")
        yield from found


def run(paths: list[Path], new_timings: Path | None, for_pytest: list[str]) -> int:
    accounts = sorted(map(Account, _files(paths)), key=lambda account: account.shard)
    merger = _Merger(accounts)
    args = ["-c", os.devnull, "--rootdir=.", "--noconftest", "-pno:cacheprovider", "-pwarden"]
    args += [f"--override-ini={name}={value}" for name, value in accounts[0].ini.items()]
    args += ["-q", f"--poolwatch-target={sum(account.workers for account in accounts)}"]
    # The project, its plugins and its options need not be here.
    for name in ("PYTEST_ADDOPTS", "PYTEST_PLUGINS"):
        os.environ.pop(name, None)
    os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    code = pytest.main([*args, *for_pytest], [merger])
    if new_timings and merger.seconds and not merger.faults:
        try:
            timings.write(new_timings, merger.seconds)
        except OSError as error:
            raise pytest.UsageError(f"cannot write {new_timings}: {error.strerror}") from None
    return code


class _Merger:
    def __init__(self, accounts: list[Account]) -> None:
        self._accounts = accounts
        self._origin = min(account.first_start for account in accounts)
        self._said: set[str] = set()
        self.faults = _native.shard_faults(accounts)
        self.seconds: dict[str, float] = collections.defaultdict(float)

    def pytest_collection(self, session: pytest.Session) -> bool:
        session.testscollected = len(self._accounts[0].collected)
        return True

    @pytest.hookimpl(tryfirst=True)
    def pytest_report_teststatus(self, report: pytest.TestReport) -> Any:
        return ("rerun", "R", "RERUN") if str(report.outcome) == "rerun" else None

    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        config, first = session.config, self._accounts[0]
        if reporter := terminal.reporter(config):
            reporter.write_line(f"warden: merging {len(self._accounts)} shard(s)")
            if deselected := first.ending.get("deselected"):
                reporter.pytest_deselected([SimpleNamespace()] * deselected)  # type: ignore[list-item]
        for account in self._accounts:
            self._replay(config, account)
        if writer := private.junit(config):
            properties = (tuple(p) for a in self._accounts for p in a.ending.get("properties", ()))
            for name, value in dict.fromkeys(properties):
                writer.add_global_property(name, value)
        faults = self.faults + [
            f"{account.file} ended with exit code {account.exit_code}. {account.ending['reason']}"
            for account in self._accounts
            if account.exit_code and not (account.has_failures and account.exit_code <= 2)
        ]
        if faults:
            # As a report, so that the JUnit file cannot look green either.
            fault = pytest.CollectReport(_SPLIT_FAULTS, "failed", "\n".join(faults), None)
            config.hook.pytest_collectreport(report=fault)
        return True

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if (worst := max(account.exit_code for account in self._accounts)) > 1:
            session.exitstatus = worst

    def _replay(self, config: pytest.Config, account: Account) -> None:
        replay, said_before = Replay(config), set(self._said)
        for kind, value in account.entries():
            if kind not in ("warning", "report"):
                continue
            # Every shard collects the whole suite, and so says the same about that.
            if value[4] != "runtest" if kind == "warning" else "start" not in value:
                gist = str(value[:2] if kind == "warning" else (value["nodeid"], value["outcome"]))
                self._said.add(gist)
                if gist in said_before:
                    continue
            if kind == "warning":
                replay.warning(_with_tuples(value))
            else:
                self._report(config, account, value)

    def _report(self, config: pytest.Config, account: Account, data: dict[str, Any]) -> None:
        if isinstance(data["longrepr"], list):
            data["longrepr"] = tuple(data["longrepr"])
        if "start" not in data:
            config.hook.pytest_collectreport(report=reports.deserialise(config, data))
            return
        # On one timeline, as if the jobs had started together.
        for key in ("start", "stop"):
            data[key] = data[key] and data[key] + self._origin - account.first_start
        data["worker_id"] = f"{account.shard[0]}/{data.get('worker_id', 'main')}"
        report = reports.deserialise(config, data | {"location": tuple(data["location"])})
        is_phase, place = (
            type(report) is pytest.TestReport,
            {"nodeid": report.nodeid, "location": report.location},
        )
        if is_phase and report.when == "setup":
            config.hook.pytest_runtest_logstart(**place)
        config.hook.pytest_runtest_logreport(report=report)
        if is_phase:
            self.seconds[report.nodeid] += report.duration
            if report.when == "teardown":
                config.hook.pytest_runtest_logfinish(**place)


def _with_tuples(value: Any) -> Any:
    return tuple(map(_with_tuples, value)) if isinstance(value, list) else value
