"""One method for each of the engine's events, and for each kind of note from a worker."""

from __future__ import annotations

import time
from typing import Any

import pytest

from pytest_warden import run_folder, wire
from pytest_warden.controller.collection import Collection
from pytest_warden.controller.display import Display
from pytest_warden.controller.launch import Launch
from pytest_warden.controller.losses import Loss, read_evidence
from pytest_warden.controller.nodes import Attempt, Node, Nodes
from pytest_warden.controller.replay import Replay
from pytest_warden.controller.stacks import Stacks, StackStyle
from pytest_warden.controller.summary import Summary
from pytest_warden.controller.text import printable
from pytest_warden.debug import plugins as debug_plugins
from pytest_warden.private import capture
from pytest_warden.settings import Settings

_AFTER_TESTS = ("session teardown", "session finish", "exit")


class Events:
    def __init__(self, session: pytest.Session, launch: Launch, settings: Settings) -> None:
        config = session.config
        self._session, self._hook = session, config.hook
        self._launch, self._engine, self._settings = launch, launch.engine, settings
        self.replay = Replay(config)
        self.collection = Collection(session, self.replay)
        self.summary = Summary(session, settings.leaks)
        self.display = Display(config, settings.output, self._output_closed)
        debug = debug_plugins.in_controller(config, launch.engine, settings, self.display.say)
        self.nodes = Nodes(config, launch, settings, debug)
        self._terminal_key: object = None
        self._running: set[Node] = set()
        self._losses: dict[int, Loss] = {}
        self._giving_up: dict[int, str] = {}
        self._stack_style = StackStyle(config)
        self._crashes = 0

        self.collected: dict[str, Any] | None = None
        self.halt: tuple[Any, ...] | None = None
        self.planned_workers = 0
        self.unrun: int | None = None

    def running(self) -> list[Node]:
        return sorted(self._running, key=lambda node: node.number)

    @property
    def used_workers(self) -> int:
        """One that was started on a guess, and then had no test, does not count."""
        surplus = [
            n for n in self.nodes.values() if n.attempt is None and n.number not in self._losses
        ]
        return max(len(self.nodes) - len(surplus), self.planned_workers)

    def last_loss(self) -> tuple[Node, Loss] | None:
        return next(((self.nodes[n], loss) for n, loss in reversed(self._losses.items())), None)

    def _output_closed(self) -> None:
        self.halt = self.halt or ("stop", False, "the output was closed")
        self._engine.interrupt()

    def on_wanted(self, worker: int, name: int) -> None:
        self.nodes.configure(worker, name)

    def on_collecting(self, items: int) -> None:
        self.collection.show_progress(items)

    def on_fork_declined(self, reason: str, in_project: bool, cost: float | None) -> None:
        if cost is None and self._session.config.option.verbose < 1:
            return
        price = f", which cost about {cost:.1f}s" if cost else ""
        advice = (
            "Move that into a fixture"
            if in_project
            else "If that is your code's doing, move it into a fixture"
        )
        self.summary.notes.append(
            f"warden: each worker loaded the suite for itself{price}, because {printable(reason)}. "
            f"{advice}, or pass --warden-start=fork if workers may share it."
        )

    def on_collected(self, payload: bytes) -> None:
        self.collected = summary = wire.unpack(payload)
        self.collection.ids = summary.get("ids", [])
        self.halt = self.halt or summary["halt"]

    def on_planned(self, workers: int, quarantined: list[tuple[int, str]]) -> None:
        self.planned_workers = workers
        self.replay.quarantined = dict(quarantined)

    def on_ready(self, worker: int) -> None:
        node = self.nodes[worker]
        if not node.is_ready:
            node.is_ready = True
            self._hook.pytest_testnodeready(node=node)
            self._hook.pytest_xdist_node_collection_finished(node=node, ids=self.collection.ids)

    def on_started(self, worker: int, test: int, payload: bytes) -> None:
        node, started = self.nodes[worker], wire.unpack(payload)
        self._running.add(node)
        if started is None:
            text = f"worker {worker} did not collect this test, and no worker that did is left"
            node.attempt = None
            self.replay.fail_unrun(node, self._unrun_attempt(test), text)
            node.attempt = None
            return
        location, attempts, began = started
        self.replay.start(
            node, Attempt(test, self.collection.ids[test], location, attempts + 1, began)
        )
        self.display.started(node)

    def _unrun_attempt(self, test: int) -> Attempt:
        nodeid = self.collection.ids[test]
        path, _, name = nodeid.partition("::")
        return Attempt(test, nodeid, (path, None, name.replace("::", ".")), 1, time.time())

    def on_note(self, worker: int, payload: bytes) -> None:
        node, (name, data) = self.nodes[worker], wire.unpack(payload)
        if name == "quiet":
            self.replay.quiet(node, *data)
        elif name in ("report", "made"):
            self.replay.report(node, data, logged=name == "report")
        elif name == "warning":
            self.collection.replay_warning(data)
        else:
            self._other_note(node, name, data)

    def _other_note(self, node: Node, name: str, data: Any) -> None:
        if name == "rerun" and not node.is_condemned:
            self.replay.rerun(node)
            self.display.started(node)
        elif name == "junit":
            self.replay.junit(node, *data)
        elif name == "importing":
            node.importing = data
        elif name == "start failed":
            node.start_error = data
        elif name == "workeroutput":
            node.workeroutput = data
        elif name == "halt":
            self.halt = self.halt or data
            # Other nodes do not share the board on which that worker has stopped its own.
            self._engine.stop()
        elif name == "late error":
            self.summary.error(f"worker {node.number} failed after its session\n{data}")
        elif name == "exit status":
            self.summary.worker_status = data
        elif name == "teardown owed":
            node.owed_teardowns.append(data)
        elif name == "teardown done":
            key, error = data
            node.owed_teardowns.remove(key)
            if error and not node.is_condemned:
                self.summary.error(f"the teardown of run_once({key!r}) failed\n{error}")
        else:
            self._hook.pytest_warden_note(node=node, name=name, data=data)

    def on_finished(self, worker: int) -> None:
        node = self.nodes[worker]
        self._running.discard(node)
        if node.attempt:
            self.replay.finish(node)

    def on_output(self, to_stderr: bool, text: bytes) -> None:
        self.display.output(to_stderr, text)

    def on_slow(self, worker: int, seconds: float) -> None:
        if attempt := self.nodes[worker].attempt:
            text = f"has been running for {seconds:.0f}s on worker {worker}"
            self.display.say(
                f"warden: {printable(attempt.nodeid)} {text}", always=True, yellow=True
            )

    def on_estimate(self, seconds_left: float) -> None:
        if self.display.footer:
            self.display.footer.seconds_left = seconds_left

    def on_dumped(self) -> None:
        self.display.say(f"warden: {len(self._running)} test(s) running", always=True, bold=True)
        for node in self.running():
            if attempt := node.attempt:
                age = time.time() - attempt.began
                title = f"worker {node.number} -> {printable(attempt.nodeid)}, for {age:.1f}s"
                stacks = Stacks(
                    read_evidence(self._launch.folder, node.number, "stacks", clear=True)
                )
                self.display.say("\n".join([title, *stacks.lines(self._stack_style)]), always=True)

    def on_node(self, text: str, is_warning: bool, is_fault: bool) -> None:
        self.display.say(f"warden: {printable(text)}", always=is_warning, yellow=is_warning)
        if is_fault:
            self.summary.error(printable(text))
        elif is_warning:
            self.summary.warnings.append(text)

    def on_withdrawn(self, worker: int) -> None:
        self._running.discard(self.nodes[worker])
        self._node_down(self.nodes[worker], "its node has left the run")

    def on_inspected(self, worker: int, processes: list[Any], stacks: bool) -> None:
        self._hook.pytest_warden_inspected(
            node=self.nodes[worker], processes=processes, stacks=stacks
        )

    def on_lend(self, worker: int) -> None:
        from pytest_warden import descriptors

        config = self._session.config
        self.display.hold_back()
        fds = [capture.uncaptured(config, standard) for standard in range(3)]
        self._terminal_key = self._terminal_key or descriptors.offer(fds)
        file = run_folder.worker_file(self._launch.folder, worker, "terminal")
        file.write_bytes(wire.pack(self._terminal_key))  # type: ignore[arg-type]
        self._engine.configured(worker)

    def on_returned(self) -> None:
        self.display.catch_up()

    def on_aborted(self, reason: str) -> None:
        self.halt = ("stop", False, reason)

    def on_session_timeout(self) -> None:
        reason = f"session-timeout: {self._settings.session_timeout:g} sec exceeded"
        self.halt = ("stop", reason, False)

    def on_condemned(self, worker: int) -> None:
        self.nodes[worker].is_condemned = True

    def on_excused(self, worker: int) -> None:
        self.nodes[worker].is_condemned = False

    def on_fixture_given_up(self, worker: int, set_up: str) -> None:
        self._giving_up[worker] = set_up

    def on_lost(self, worker: int, *fields: Any) -> None:
        node = self.nodes[worker]
        loss = Loss(self._launch.folder, self._stack_style, worker, *fields)
        # Some conftests end with os._exit, so as not to wait for threads that a library has left.
        status = getattr(node, "workeroutput", {}).get("exitstatus")
        endings = [f"exited with exit code {code}" for code in (0, status)]
        if self._launch.single and status is not None and loss.detail in endings:
            self.on_left(worker)
            return
        self._losses[worker] = loss
        node.is_condemned = True
        if set_up := self._giving_up.pop(worker, None):
            self.nodes.given_up[set_up] = (loss.limit, loss.text())
        self._running.discard(node)
        blame = loss.test is not None and loss.phase not in _AFTER_TESTS
        self._count_crash(loss)
        if loss.test is not None:
            self._settle(node, loss, blame)
        if loss.kind == "interrupted":
            self.display.say(f"warden: {loss.headline}", always=True, yellow=True)
        elif loss.phase in _AFTER_TESTS or (not blame and loss.kind != "crash" and self.collected):
            self.summary.error(loss.text_with_output())
        elif not blame and self.collected:
            self.display.say(f"warden: {loss.headline}", yellow=True)
        if loss.replaced and loss.left and not self._session.shouldfail:
            self.display.say(
                f"warden: worker {worker} didn't finish its batch ({loss.left} test(s) left) "
                "-- recreating a fresh worker to pick them up"
            )
        self._node_down(node, loss.headline)

    def _count_crash(self, loss: Loss) -> None:
        self._crashes += loss.kind == "crash"
        most = self._settings.max_crashes
        if most is not None and self._crashes > most:
            self._engine.stop()
            self.halt = self.halt or ("stop", f"more than {most} worker(s) crashed", False)

    def _settle(self, node: Node, loss: Loss, blame: bool) -> None:
        if node.attempt is None or (loss.kind == "interrupted" and blame):
            self._engine.settle(node.number, None if node.attempt else "failed", False)
            return
        outcome, counts = self.replay.close_lost(node, loss, blame)
        if self._session.shouldfail or self._session.shouldstop:
            self._engine.stop()
        if outcome == "rerun":
            self._engine.run_again(node.number, min(node.attempt.number, 0xFFFF))
        else:
            self._engine.settle(node.number, outcome, counts)

    def on_left(self, worker: int) -> None:
        node = self.nodes[worker]
        if node in self._running and node.attempt:
            name = printable(node.attempt.nodeid)
            self.display.say(f"warden: {name} was interrupted", always=True, yellow=True)
        self._running.discard(node)
        self._node_down(node, None)

    def _node_down(self, node: Node, error: str | None) -> None:
        for key in node.owed_teardowns:
            text = f"the teardown of run_once({key!r}) did not run: worker {node.number} was killed"
            self.summary.warnings.append(text)
        self._hook.pytest_testnodedown(node=node, error=error)

    def on_abandoned(self, worker: int, tests: list[int]) -> None:
        node, loss = self.nodes[worker], self._losses.get(worker)
        text = "Not run: its worker, and then a replacement, ended before starting any test"
        if loss:
            text = "\n".join([f"{text}: {loss.text_with_output()}", node.start_error]).strip()
        for attempt in map(self._unrun_attempt, tests):
            self.replay.fail_unrun(
                node, attempt, loss.longrepr(attempt.location, text) if loss else text
            )

    def on_warning(self, text: str) -> None:
        self.summary.warnings.append(text)

    def on_ended(self, leaks: list[tuple[int, str, int | None]], unrun: int) -> None:
        self.unrun = unrun
        for pid, command, test in leaks:
            name = "started before any test" if test is None else self.collection.ids[test]
            self.summary.leaks.setdefault(name, []).append((pid, command))
        for test, nodeid in self.replay.excused.items():
            self.summary.quarantined.append((nodeid, self.replay.quarantined[test]))

    def on_failed(self, text: str) -> None:
        raise RuntimeError(f"pytest-warden's engine failed: {text}")
