"""Writing a shard's result file."""

from __future__ import annotations

import json
import sys
import warnings
import zlib
from collections.abc import Generator
from pathlib import Path
from typing import NamedTuple

import pytest

from pytest_warden import _native
from pytest_warden.controller.context import ControllerContext
from pytest_warden.features.shards import file_format, timings
from pytest_warden.features.shards.file_format import Footer, Header
from pytest_warden.features.shards.properties import SuiteProperty
from pytest_warden.features.shards.selection import Assignment, Unaffected, WholeSuite
from pytest_warden.features.shards.settings import Shard
from pytest_warden.protocol.codec import Message
from pytest_warden.pytest_api import session as session_api
from pytest_warden.runtime import errors, reports

_JUNIT_KEYS = ("suite_name", "logging", "log_passing_tests", "duration_report", "family")


def make_access_log(run_folder: Path) -> Path:
    """The controller or a worker may be the first to need the log."""
    path = run_folder / "shard-accesses"
    with errors.explained("make the shard's access log"):
        path.touch()
    return path


class Start(NamedTuple):
    """What a shard notes before any of the project's code runs."""

    run: tuple[str, str | None] | None
    inventory: _native.Inventory


class Results:
    """Writes the file from the controller's report hooks."""

    def __init__(self, controller: ControllerContext, shard: Shard, start: Start) -> None:
        config = controller.config
        self._config, self._shard = config, shard
        self._inventory = start.inventory
        # Opened now, because the run's folder is gone by the time the log is read.
        self._access_log = _native.AccessLogReader(make_access_log(controller.run_folder))
        self._footer: Footer | None = None
        self._collected: int | None = None
        self._has_unaffected = False
        self._properties: list[tuple[str, str]] = []
        seconds = timings.read(shard.timings) if shard.timings else {}
        encoded = {test.encode("utf-8", "surrogatepass"): s for test, s in seconds.items()}
        controller.send_to_workers(Assignment(shard.number, shard.count, encoded))
        junit = _JUNIT_KEYS if config.pluginmanager.has_plugin("junitxml") else ()
        header: Header = {
            **file_format.header(shard),
            "hash_seed": controller.worker_environ["PYTHONHASHSEED"],
            "timings": f"{zlib.crc32(ascii(sorted(seconds.items())).encode()):08x}",
            "workers": controller.settings.workers,
            "ini": {f"junit_{key}": config.getini(f"junit_{key}") for key in junit},
            "run": start.run,
            "rootdir": str(config.rootpath),
            "path": str(shard.results.resolve()),
            "ignored": shard.ignored,
        }
        self._file = file_format.Writer(shard.results, header)
        config.add_cleanup(self._write_inventory)

    def _write_inventory(self) -> None:
        """Runs after the other plugins have written their reports, which are generated files."""
        if self._footer:
            python = [Path(sys.prefix), Path(sys.base_prefix)]
            self._file.write_line(f'["files", {self._inventory.finish(self._access_log, python)}]')

    @pytest.hookimpl(tryfirst=True)
    def pytest_warden_exiting(self, exit_code: int) -> None:
        """Runs first, so that after an error no other plugin records ``exit_code`` as final."""
        if self._footer:
            self._write("end", self._footer | {"exit_code": exit_code})
        self._file.close()
        self._file.check()

    def _write(self, kind: str, value: object) -> None:
        self._file.write_line(json.dumps([kind, value], default=repr, skipkeys=True))

    def _write_report(self, report: pytest.TestReport | pytest.CollectReport) -> None:
        node = vars(report).pop("node", None)
        self._write("report", reports.serialise(self._config, report))
        if node:
            vars(report)["node"] = node

    def pytest_warden_message(self, message: Message) -> None:
        if isinstance(message, WholeSuite) and self._collected is None:
            self._collected = len(message.tests)
            tests = [(id.decode("utf-8", "surrogatepass"), digest) for id, digest in message.tests]
            self._write("collected", tests)
        elif isinstance(message, Unaffected) and not self._has_unaffected:
            self._has_unaffected = True
            self._write("unaffected", message.ids)
        elif isinstance(message, SuiteProperty):
            self._properties.append(message)

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        self._write_report(report)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._write_report(report)

    def pytest_warning_recorded(
        self,
        warning_message: warnings.WarningMessage,
        when: str,
        nodeid: str,
        location: tuple[str, int, str] | None,
    ) -> None:
        if not self._footer:
            self._write(
                "warning", reports.serialise_warning(warning_message, when, nodeid, location)
            )

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> Generator[None]:
        result = yield
        # More shards than tests is no reason for a job to fail.
        if session.exitstatus == pytest.ExitCode.NO_TESTS_COLLECTED and self._collected:
            session.exitstatus = pytest.ExitCode.OK
        reporter = self._config.pluginmanager.get_plugin("terminalreporter")
        in_other_shards = (self._collected or 0) - session.testscollected
        junit = session_api.junit(self._config)
        self._footer = {
            "reason": str(session.shouldfail or session.shouldstop or ""),
            "properties": junit.global_properties if junit else self._properties,
            "deselected": len(reporter.stats.get("deselected", ())) - in_other_shards
            if reporter
            else 0,
        }
        return result

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        shard = self._shard
        self._file.flush()
        if not self._file.error:
            terminalreporter.write_line(
                f"warden: shard {shard.number}/{shard.count} is in {shard.results}"
            )
