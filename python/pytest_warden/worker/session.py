"""A worker's life inside pytest, from its conftests to its exit."""

from __future__ import annotations

import contextlib
import gc
import os
import sys
import traceback
import warnings
from collections.abc import Generator, Iterator
from typing import Any, NoReturn

import pytest

from pytest_warden import _native, compat, coordination, run_folder, wire
from pytest_warden.debug import plugins as debug_plugins
from pytest_warden.debug.clock import Clock
from pytest_warden.private import cache, capture, terminal
from pytest_warden.private import session as private
from pytest_warden.ui import order
from pytest_warden.worker import evidence, exiting, reports, template
from pytest_warden.worker.boot import LOADING_THRESHOLD, Arrival
from pytest_warden.worker.collection import Collection
from pytest_warden.worker.loop import Loop
from pytest_warden.worker.shared_setup import SharedSetup


class Worker:
    output: evidence.Output
    loop: Loop

    def __init__(self, config: pytest.Config, arrival: Arrival) -> None:
        self.config: Any = config
        self.link, self.node = arrival.link, arrival.node
        self.interrupts = arrival.interrupts
        self.input: dict[str, Any] = {}
        self.halt: tuple[Any, ...] | None = None
        self.is_broken = self._is_fork = False
        self.clock = Clock(self)
        # The node id of the collector at work.
        self.collecting = ""
        self._arrival = arrival
        self._collection = Collection(self)
        self._shared_setup = SharedSetup(self)
        self._stdout: int | None = None

    @property
    def grace(self) -> float:
        return float(self.input["grace"])

    @property
    def exit_limit(self) -> float | None:
        limit: float | None = self.input["exit_limit"]
        return limit

    @property
    def _is_written_off(self) -> bool:
        """What goes wrong in such a worker is no reason to stop the run."""
        return self.is_broken or self.link.condemned()

    def tell(self, name: str, data: object) -> None:
        self.link.note(wire.pack_any((name, data)))
        self.link.flush()

    def stop_run(self, *halt: object) -> None:
        self.link.stop_run()
        if self.halt is None:
            self.halt = wire.plain(halt)
            if self._collection.is_sent:
                self.tell("halt", halt)

    @contextlib.contextmanager
    def loading_conftests(self) -> Iterator[None]:
        compat.prepare_worker(self.config)
        coordination.run_owner = self._shared_setup
        self._follow_order()
        turn = self._arrival.turn
        if self.link.number:
            turn.wait()
        turn.hold_changes()
        try:
            yield
        except BaseException:
            self.tell("start failed", traceback.format_exc())
            turn.wait()
            os._exit(1)
        turn.wait()
        self._take_identity()
        for name, value in self.input["environ"].items():
            os.environ.pop(name, None) if value is None else os.environ.update({name: value})
        self.config.pluginmanager.register(self, "warden-worker")
        self.config.pluginmanager.register(self._collection, "warden-collection")

    def _follow_order(self) -> None:
        if given := order.current():
            from pytest_warden.ui import imports, selection, writes

            if given["run"]["written"]:
                writes.report_to(given["run"]["written"])
            # A pytest run inside a test is not the host's.
            del os.environ[order.VARIABLE]
            self.config.pluginmanager.register(selection.Selection(self.config, given["run"]))
            self.config.pluginmanager.register(imports.Imports(self))

    def _take_identity(self) -> None:
        config, link, watch = self.config, self.link, self._arrival.watch
        path = run_folder.worker_file(link.folder, link.number, "input")
        self.input = wire.unpack(path.read_bytes())
        given = self.input["workerinput"]
        if self.node:
            given["workercount"] = self.node["workers"]
            base_temp = os.path.join(self.node["temp"], f"popen-{given['workerid']}")
            self.input.update(basetemp=base_temp, log_file=None, workers=self.node["workers"])
        if hasattr(config, "workerinput"):
            config.workerinput.update(given)
        else:
            config.workerinput = watch.watched(given) if watch else given
            config.workeroutput = {}
        os.environ["PYTEST_XDIST_WORKER"] = given["workerid"]
        os.environ["PYTEST_XDIST_WORKER_COUNT"] = str(given["workercount"])
        private.move_base_temp(config, self.input["basetemp"])

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_cmdline_main(self) -> Generator[None, Any, Any]:
        config = self.config
        config.option.basetemp = self.input["basetemp"]
        vars(config.option).update(self.input["options"])
        if not config.getoption("newfirst", False):
            cache.spare_new_first(config)
        # Windows takes the null device for a terminal, whose tab would be told of progress.
        config.pluginmanager.set_blocked("terminalprogress")
        config.hook.pytest_warden_worker_configure(config=config, worker=self)
        self._show_stdout(False)
        try:
            yield
            private.unconfigure(config)
        except pytest.UsageError as error:
            self.stop_run("usage", *map(str, error.args))
        except BaseException:
            if not self._is_written_off:
                self.stop_run("internal", traceback.format_exc())
        self._leave()

    def _show_stdout(self, show: bool) -> None:
        """The controller runs the session's hooks too, and what they print should appear once."""
        if self.is_broken or not capture.is_on(self.config) or show == (self._stdout is None):
            return
        sys.stdout.flush()
        targets = self.output.terminal_descriptors() if hasattr(self, "output") else [1]
        source, self._stdout = self._stdout, None if show else os.dup(1)
        source = os.open(os.devnull, os.O_WRONLY) if source is None else source
        evidence.redirect(source, targets)
        os.close(source)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_sessionstart(self, session: pytest.Session) -> Generator[None]:
        config = self.config
        self._arrival.stacks.arm()
        self.output = evidence.Output(config, self.link)
        vars(config.option).update(self.input["options_after_configure"])
        if (log := capture.log_file_handler(config)) and self.input["log_file"]:
            # Appended to, because every worker and the controller share the one file.
            stream = open(self.input["log_file"], "a", encoding="utf-8")  # noqa: SIM115
            log.setStream(stream).close()  # type: ignore[union-attr]
        if reporter := terminal.reporter(config):
            terminal.silence(reporter, session)
            config.get_terminal_writer().fullwidth = self.input["width"]
        debug_plugins.in_worker(self)
        if self.input["shard"]:
            from pytest_warden.shards.selection import Selection

            config.pluginmanager.register(Selection(self))
        return (yield)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_collection(self) -> Generator[None, Any, Any]:
        self._show_stdout(True)
        return (yield)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        __tracebackhide__ = True
        arrival, role = self._arrival, self.link.role
        suite = self._collection.describe(session)
        safe = arrival.watch.conclude(self.config) if arrival.watch and suite else False
        arrival.seeding.end()
        forkable = suite is not None and (role == "template" or (role == "watch" and safe))
        if self._collection.send(session, suite, forkable):
            self._serve_as_template()
        gc.freeze()
        if gc.get_threshold()[0] == LOADING_THRESHOLD:
            gc.set_threshold(*arrival.gc_threshold)
        if suite is None:
            self.link.drained(False)
            return True
        self.loop = Loop(self, session, suite)
        arrival.interrupts.on_condemned = self.loop.condemned
        try:
            self.loop.run()
        except BaseException:
            if not self._is_written_off:
                self.link.stop_run()
            raise
        finally:
            self._shared_setup.drain()
            self.link.set_clock(self.exit_limit)
            self.link.enter("session finish")
            self._show_stdout(False)
        return True

    def _serve_as_template(self) -> None:
        arrival = self._arrival
        self.link = arrival.interrupts.link = template.serve(self.link, arrival.seeding)
        self._is_fork = True
        arrival.stacks.renew(self.link)
        self.output.renew(self.link)
        self.link.await_reply()
        self._take_identity()

    def pytest_warning_recorded(
        self, warning_message: warnings.WarningMessage, when: str, nodeid: str, location: Any
    ) -> None:
        warning = reports.serialise_warning(warning_message, when, nodeid, location)
        if self._collection.is_sent:
            self.link.note(wire.pack(("warning", warning)))
        else:
            self._collection.warnings.append(warning)

    def pytest_keyboard_interrupt(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        error = excinfo.value
        if isinstance(error, pytest.exit.Exception):
            self.stop_run("exit", error.msg, error.returncode)
        elif not self._is_written_off:
            asked = isinstance(error, pytest.Session.Interrupted)
            self.stop_run(*(("stop", False, str(error)) if asked else ("keyboard",)))

    def pytest_internalerror(self, excrepr: object) -> bool:
        if not self._is_written_off:
            self.stop_run("internal", str(excrepr))
        return True

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> Generator[None]:
        if isinstance(error := sys.exc_info()[1], pytest.UsageError):
            self.stop_run("usage", *map(str, error.args))
        if not self._collection.is_sent:
            self._collection.send(session, None, False)
        self.link.set_clock(self.exit_limit)
        self.link.enter("session finish")
        before = session.exitstatus
        self.config.workeroutput.update(
            exitstatus=int(before), shouldfail=session.shouldfail, shouldstop=session.shouldstop
        )
        try:
            return (yield)
        except pytest.exit.Exception as error:
            self.stop_run("exit", error.msg, error.returncode)
            raise
        finally:
            if session.exitstatus and session.exitstatus != before:
                self.tell("exit status", int(session.exitstatus))
            self.link.note(
                wire.pack(("workeroutput", wire.plain(self.config.workeroutput, 1 << 28)))
            )
            self.link.flush()

    def _leave(self) -> NoReturn:
        if not self._collection.is_sent:
            self.link.collected(None, False, wire.pack({"halt": self.halt}))
            self.link.await_reply()
        self._arrival.stacks.arm()
        self.link.set_clock(self.exit_limit)
        self.link.enter("exit")
        self.link.done()
        # Worker 0 shuts down in full, so that what the imports made is finalised once.
        if self._arrival.embedded or self.is_broken or (self._is_fork and self.link.number):
            exiting.exit_without_freeing(finalise=not self._arrival.embedded)
        gc.freeze()
        _native.exit_interpreter()
