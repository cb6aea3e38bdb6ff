"""A running engine as the source of events, and the input that each of its workers gets."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable

import pytest

from pytest_warden import _native
from pytest_warden.config.settings import Settings
from pytest_warden.controller.launch import Launch
from pytest_warden.controller.nodes import Node
from pytest_warden.controller.signals import Signals
from pytest_warden.protocol import codec, wire
from pytest_warden.protocol.inputs import WorkerInput
from pytest_warden.pytest_api import capture, terminal
from pytest_warden.pytest_api import session as session_api
from pytest_warden.runtime import errors

# Plugins pass whole tables to their workers, so the usual limit on texts is too low here.
_LONGEST_INPUT_TEXT = 1 << 28


class LiveRun:
    """The ``EventSource`` of a run that is taking place."""

    def __init__(
        self,
        config: pytest.Config,
        launch: Launch,
        settings: Settings,
        signals: Signals,
        close: Callable[[], None],
    ) -> None:
        self._config, self._launch, self._settings = config, launch, settings
        self._engine, self._signals = launch.engine, signals
        self._close = close
        self.run_id = launch.run_id
        self._given_up: dict[str, tuple[float | None, str]] = {}
        self._messages: list[bytes] = []
        self._common_input: WorkerInput | None = None
        self._terminal_key: bytes | None = None

    @property
    def received_signal(self) -> str | None:
        return self._signals.received

    def wait(self, timeout: float | None) -> list[_native.Event]:
        launch = self._launch
        if launch.early_events:
            events, launch.early_events = launch.early_events, []
            return events
        launch.wakeups.settimeout(timeout)
        with contextlib.suppress(TimeoutError, BlockingIOError):
            launch.wakeups.recv(4096)
        return self._engine.events()

    def configure_worker(self, node: Node) -> None:
        """Writes the worker's input, and lets it go on."""
        with errors.explained("write a worker's input"):
            common = self._common_input = self._common_input or self._make_common_input()
        self._config.hook.pytest_xdist_newgateway(gateway=node.gateway)
        self._config.hook.pytest_configure_node(node=node)
        given = common._replace(workerinput=wire.plain(node.workerinput, _LONGEST_INPUT_TEXT))
        if single := self._launch.single:
            given = single.complete_input(given, node)
        elif given.base_temp:
            given = given._replace(
                base_temp=os.path.join(given.base_temp, f"popen-gw{node.number}")
            )
        self._hand_over(node.number, "input", codec.encode_whole(given))

    def _make_common_input(self) -> WorkerInput:
        config, settings = self._config, self._settings
        writer = config.get_terminal_writer() if terminal.reporter(config) else None
        base_temp = session_api.base_temp(config)
        return WorkerInput(
            workers=settings.workers,
            dist=settings.dist,
            grace=settings.grace,
            timeout=settings.deadlines.timeout,
            exit_limit=settings.exit_limit,
            measures_usage=settings.needs.timeline,
            environ=self._launch.environ_changes(),
            terminal_width=writer.fullwidth if writer else 80,
            color=("yes" if writer.hasmarkup else "no") if writer else None,
            log_file=_share_log_file(config),
            base_temp=str(base_temp) if base_temp else None,
            workerinput={},
            given_up=self._given_up,
            messages=self._messages,
        )

    def _hand_over(self, worker: int, kind: str, data: bytes) -> None:
        with errors.explained(f"write a worker's {kind}"):
            _native.worker_file(self._launch.folder, worker, kind).write_bytes(data)
        self._engine.resume(worker)

    def keep_for_workers(self, payload: bytes) -> None:
        self._messages.append(payload)

    def give_up_set_up(self, set_up: str, limit: float | None, reason: str) -> None:
        self._given_up[set_up] = (limit, reason)

    def lend_terminal(self, worker: int) -> None:
        from pytest_warden.runtime import terminal_sharing

        if self._terminal_key is None:
            fds = [capture.uncaptured(self._config, standard) for standard in range(3)]
            self._terminal_key = wire.pack(terminal_sharing.offer(fds))
        self._hand_over(worker, "terminal", self._terminal_key)

    def close_lost_attempt(
        self, worker: int, reports: list[_native.PhaseReport], wants_retry: bool
    ) -> None:
        self._engine.close_lost_attempt(worker, reports, wants_retry)

    def request_estimate(self) -> None:
        self._engine.estimate()

    def stop(self) -> None:
        self._engine.stop()

    def interrupt(self) -> None:
        self._engine.interrupt()

    def close(self) -> None:
        self._close()


def _share_log_file(config: pytest.Config) -> str | None:
    """Makes the controller append to ``--log-file``, as the workers will. Returns its path."""
    handler = capture.log_file_handler(config)
    if handler is None or handler.baseFilename == os.path.abspath(os.devnull):
        return None
    path = str(getattr(handler.stream, "name", handler.baseFilename))
    if former := handler.setStream(open(path, "a", encoding="utf-8")):  # noqa: SIM115
        former.close()
    return path
