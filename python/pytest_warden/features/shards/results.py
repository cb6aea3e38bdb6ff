"""A shard's result file: JSON on each line, so that it is written as the run goes."""

from __future__ import annotations

import json
import warnings
import zlib
from collections.abc import Generator
from typing import TypedDict

import pytest

from pytest_warden.controller.context import ControllerContext
from pytest_warden.features.shards import timings
from pytest_warden.features.shards.properties import SuiteProperty
from pytest_warden.features.shards.selection import Assignment, WholeSuite
from pytest_warden.features.shards.settings import Shard
from pytest_warden.protocol.codec import Message
from pytest_warden.pytest_api import session as session_api
from pytest_warden.runtime import reports

FORMAT = "pytest-warden shard"
VERSION = 1
_JUNIT_KEYS = ("suite_name", "logging", "log_passing_tests", "duration_report", "family")


class Header(TypedDict):
    """The first line of the file. Every other line is a pair of a kind and a value."""

    format: str
    version: int
    # K and N.
    shard: tuple[int, int]
    hash_seed: str
    # A checksum of the timings by which the suite was split.
    timings: str
    workers: int
    ini: dict[str, object]


class Footer(TypedDict, total=False):
    """The value of the last line, which a killed run does not write."""

    exit_code: int
    reason: str
    # From record_testsuite_property.
    properties: list[tuple[str, str]]
    deselected: int


class Results:
    """Writes the file from the controller's report hooks."""

    def __init__(self, controller: ControllerContext, shard: Shard) -> None:
        config = controller.config
        self._config, self._shard = config, shard
        self._collected: int | None = None
        self._properties: list[tuple[str, str]] = []
        seconds = timings.read(shard.timings) if shard.timings else {}
        encoded = {test.encode("utf-8", "surrogatepass"): s for test, s in seconds.items()}
        controller.send_to_workers(Assignment(shard.number, shard.count, encoded))
        try:
            shard.results.parent.mkdir(parents=True, exist_ok=True)
            self._file = shard.results.open("w", encoding="ascii")
        except OSError as error:
            raise pytest.UsageError(f"cannot write {shard.results}: {error.strerror}") from None
        config.add_cleanup(self._file.close)
        junit = _JUNIT_KEYS if config.pluginmanager.has_plugin("junitxml") else ()
        header: Header = {
            "format": FORMAT,
            "version": VERSION,
            "shard": (shard.number, shard.count),
            "hash_seed": controller.worker_environ["PYTHONHASHSEED"],
            "timings": f"{zlib.crc32(ascii(sorted(seconds.items())).encode()):08x}",
            "workers": controller.settings.workers,
            "ini": {f"junit_{key}": config.getini(f"junit_{key}") for key in junit},
        }
        self._file.write(json.dumps(header) + "\n")
        self._file.flush()

    def _write(self, kind: str, value: object) -> None:
        self._file.write(json.dumps([kind, value], default=repr, skipkeys=True) + "\n")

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
        if not self._file.closed:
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
        footer: Footer = {
            "exit_code": int(session.exitstatus),
            "reason": str(session.shouldfail or session.shouldstop or ""),
            "properties": junit.global_properties if junit else self._properties,
            "deselected": len(reporter.stats.get("deselected", ())) - in_other_shards
            if reporter
            else 0,
        }
        self._write("end", footer)
        self._file.close()
        return result

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        shard = self._shard
        terminalreporter.write_line(
            f"warden: shard {shard.number}/{shard.count} is in {shard.results}"
        )
