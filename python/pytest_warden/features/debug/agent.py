"""The worker's side of the MCP server: it connects at each stop, and answers until resumed."""

from __future__ import annotations

import contextlib
import json
import sys
import threading
from collections.abc import Generator
from types import FrameType
from typing import cast

import pytest

from pytest_warden.features.debug import frames, inspection, snapshot, snapshot_writer
from pytest_warden.features.debug.loopback import LoopbackClient
from pytest_warden.features.debug.schema import AgentRequest, AgentSettings
from pytest_warden.features.debug.stepping import Stepper
from pytest_warden.pytest_api import capture
from pytest_warden.runtime import secrets
from pytest_warden.worker.context import WorkerContext


class Agent:
    """Stops the test where the coding agent asked, and answers requests about its frames."""

    def __init__(self, worker: WorkerContext, settings_json: str, hold: float) -> None:
        self._worker, self._hold = worker, hold
        self._settings: AgentSettings = json.loads(settings_json)
        self._frame_filter = frames.FrameFilter(
            str(worker.config.rootpath), self._settings["include_libraries"]
        )
        self._stepper = Stepper(self._frame_filter, self._settings["breakpoints"], self._stop_live)
        self._stop_lock = threading.RLock()
        self._item: pytest.Item | None = None
        self._phase = "collect"
        self._secrets: set[str] = set()

    @pytest.hookimpl(wrapper=True)
    def pytest_collection(self) -> Generator[None, object, object]:
        if self._settings["breakpoints"] or self._settings["stop_on"] == "raises":
            self._stepper.install()
        sys.breakpointhook = lambda *_, **__: self._stepper.break_in(sys._getframe(1))
        return (yield)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        self._item, self._phase = item, "setup"
        self._stepper.forget_step()
        self._stepper.stops_at_raises = self._settings["stop_on"] == "raises"

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_call(self) -> None:
        self._phase = "call"

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_teardown(self) -> None:
        self._phase = "teardown"

    def pytest_sessionfinish(self) -> None:
        sys.settrace(None)

    def pytest_exception_interact(
        self, node: pytest.Item | pytest.Collector, call: pytest.CallInfo[None]
    ) -> None:
        wanted = self._settings["stop_on"] != "never" and isinstance(node, pytest.Item)
        if wanted and call.excinfo and not self._worker.is_terminating():
            self._stop("failure", *frames.of_error(call.excinfo.value))

    def pytest_warden_hung(self, item: pytest.Item, frame: FrameType | None) -> None:
        if self._settings["stop_on"] != "never":
            self._stop("timeout", None, frames.of_hang(frame, item))

    def _stop_live(self, kind: str, frame: FrameType, error: BaseException | None) -> str:
        return self._stop(kind, error, frames.of_stack(frame))

    def _stop(self, kind: str, error: BaseException | None, places: list[frames.Place]) -> str:
        if self._worker.is_interrupted() or self._worker.is_in_tests_fork():
            return "resume"
        # What the agent evaluates must not run into its breakpoints.
        tracer = sys.gettrace()
        sys.settrace(None)
        limit = self._hold + inspection.SECONDS * 3
        try:
            with (
                self._stop_lock,
                self._worker.clock_stopped(limit),
                contextlib.closing(LoopbackClient(self._settings["key"])) as connection,
            ):
                connection.send(self._snapshot(kind, error, places))
                shown = snapshot.trim_stack(self._frame_filter.focus(places))[::-1]
                while received := connection.receive(self._hold):
                    request = cast("AgentRequest", received)
                    if request["do"] not in ("evaluate", "expand", "output"):
                        return request["do"]
                    self._worker.renew_hold(limit)
                    connection.send(self._answer(request, shown))
                return "resume"
        finally:
            sys.settrace(tracer)

    def _answer(self, request: AgentRequest, shown: list[frames.Place]) -> dict[str, object]:
        if request["do"] == "output":
            return dict(secrets.scrub(snapshot_writer.truncate(self._output()), self._secrets))
        if request["frame"] >= len(shown):
            return {"error": f"The frames are numbered from 0 to {len(shown) - 1}."}
        frame, _ = shown[request["frame"]]
        return inspection.answer(request["do"], request["expression"], frame, self._secrets)

    def _snapshot(
        self, kind: str, error: BaseException | None, places: list[frames.Place]
    ) -> dict[str, object]:
        test = self._item.nodeid if self._item else self._worker.collecting
        captured = snapshot.SnapshotBuilder(self._frame_filter).take(error, places)
        self._secrets.update(captured["secrets"])
        return snapshot_writer.complete(
            captured,
            self._output(),
            test=test,
            kind=kind,
            phase=self._phase,
            worker=self._worker.number,
            rerun=snapshot_writer.rerun_command(self._worker.config, test),
        )

    def _output(self) -> dict[str, str]:
        ended = capture.sections_so_far(self._item) if self._item else []
        output = {}
        for kind in ("stdout", "stderr", "log"):
            before = "".join(text for name, text in ended if name == kind)
            now = self._worker.captured_text(kind)
            # The log file keeps a phase's records until the next phase begins.
            is_repeated = kind == "log" and before.endswith(now.strip())
            output[kind] = before if is_repeated else before + now
        return output
