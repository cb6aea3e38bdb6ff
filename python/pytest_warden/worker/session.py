"""A worker's life inside pytest, from its conftests to its exit."""

from __future__ import annotations

import contextlib
import os
import sys
import traceback
import warnings
from collections.abc import Generator, Iterator
from typing import Any, NoReturn

import pytest

from pytest_warden import _native, compat, coordination, run_folder, single, wire
from pytest_warden.compat import coverage_run
from pytest_warden.debug import plugins as debug_plugins
from pytest_warden.debug.clock import Clock
from pytest_warden.forking import exiting, template
from pytest_warden.private import cache, capture, hooks, terminal
from pytest_warden.private import session as private
from pytest_warden.single.worker import SingleWorker
from pytest_warden.ui import order
from pytest_warden.worker import evidence, own_loop, reports, stdout
from pytest_warden.worker.boot import Arrival
from pytest_warden.worker.collection import Collection
from pytest_warden.worker.junit import Junit
from pytest_warden.worker.loop import Loop
from pytest_warden.worker.shared_setup import SharedSetup

# While it configures, a worker must not clear or overwrite what the controller makes.
_WHILE_CONFIGURING = {"cacheclear": False, "log_file": os.devnull, "debug": None}


class Worker:
    """The plugin that makes this process a worker."""

    output: evidence.Output
    reports: reports.Reports
    loop: Loop
    _single: SingleWorker

    def __init__(self, config: pytest.Config, arrival: Arrival) -> None:
        self.config: Any = config
        self.link, self.node = arrival.link, arrival.node
        self.interrupts, self.is_single = arrival.interrupts, arrival.is_single
        # Empty until the controller is configured.
        self.input: dict[str, Any] = {}
        self.halt: tuple[Any, ...] | None = None
        self.is_broken = self._has_begun = self._has_finished = False
        self.clock = Clock(self)
        self.stdout = stdout.Stdout(config)
        # The node id of the collector at work.
        self.collecting = ""
        self._arrival = arrival
        self._collection = Collection(self)
        self._shared_setup = SharedSetup(self)
        self._promotions_at_fork: int | None = None
        # The session's exit status before any hook has changed it.
        self._status: int | None = None

    @property
    def grace(self) -> float:
        return float(self.input["grace"])

    @property
    def exit_limit(self) -> float | None:
        limit: float | None = self.input.get("exit_limit")
        return limit

    @property
    def _is_written_off(self) -> bool:
        """What goes wrong in such a worker is no reason to stop the run."""
        return self.is_broken or self.link.condemned()

    def tell(self, name: str, data: object) -> None:
        self.link.note(wire.pack_any((name, data)))
        self.link.flush()

    def tell_whole(self, name: str, data: Any) -> None:
        """For plain values, of which no text may be cut."""
        self.link.note(wire.pack((name, data)))

    def stop_run(self, *halt: object) -> None:
        self.link.stop_run()
        if self.halt is None:
            self.halt = wire.plain(halt)
            self.tell("halt", halt)

    @contextlib.contextmanager
    def loading_conftests(self) -> Iterator[None]:
        config, turn = self.config, self._arrival.turn
        if settings := self._arrival.coverage:
            config.pluginmanager.register(coverage_run.Worker(self, settings))
        compat.prepare_worker(config)
        coordination.run_owner = self._shared_setup
        self._follow_order()
        # The only worker is configured first, and the controller after it.
        goes_first = single.is_first_worker(config)
        if not goes_first:
            turn.hold_changes()
        config.add_cleanup(self._end_unless_begun)
        try:
            yield
        except BaseException:
            self._end_unless_begun()
        if not goes_first:
            self._take_input()
        config.pluginmanager.register(self, "warden-worker")
        config.pluginmanager.register(self._collection, "warden-collection")

    def _end_unless_begun(self) -> None:
        """After an error in a conftest or in the arguments, which is the controller's to show."""
        if not self._has_begun:
            self.tell("start failed", traceback.format_exc())
            self._arrival.turn.wait()
            _native.exit_now(1)

    def _follow_order(self) -> None:
        if given := order.current():
            from pytest_warden.ui import imports, selection, writes

            if given["run"]["written"]:
                writes.report_to(given["run"]["written"])
            # A pytest run inside a test is not the host's.
            del os.environ[order.VARIABLE]
            self.config.pluginmanager.register(selection.Selection(self.config, given["run"]))
            self.config.pluginmanager.register(imports.Imports(self))

    def _take_input(self) -> None:
        self._arrival.turn.wait()
        self._take_identity()
        for name, value in self.input["environ"].items():
            os.environ.pop(name, None) if value is None else os.environ.update({name: value})

    def _take_identity(self) -> None:
        config, link = self.config, self.link
        path = run_folder.worker_file(link.folder, link.number, "input")
        self.input = wire.unpack(path.read_bytes())
        given = self.input["workerinput"]
        if self.is_single:
            config.option.testrunuid = given["testrunuid"]
            return
        if self.node:
            given["workercount"] = self.node["workers"]
            base_temp = os.path.join(self.node["temp"], f"popen-gw{link.number}")
            self.input.update(basetemp=base_temp, log_file=None, workers=self.node["workers"])
        if hasattr(config, "workerinput"):
            config.workerinput.update(given)
        else:
            config.workerinput, config.workeroutput = given, {}
        os.environ["PYTEST_XDIST_WORKER"] = given["workerid"]
        os.environ["PYTEST_XDIST_WORKER_COUNT"] = str(given["workercount"])
        private.move_base_temp(config, self.input["basetemp"])

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_cmdline_main(self) -> Generator[None, Any, Any]:
        self._has_begun = True
        self._prepare_options()
        ending: Any = int(pytest.ExitCode.INTERNAL_ERROR)
        try:
            try:
                ending = int((yield) or 0)
            finally:
                private.unconfigure(self.config)
        except pytest.UsageError as error:
            ending = list(map(str, error.args))
            self.stop_run("usage", *ending)
        except BaseException as error:
            if isinstance(error, SystemExit) and self.is_single:
                ending = _exit_code(error)
            elif not self.input:
                traceback.print_exc()
            elif self._has_finished and not self._is_written_off:
                # Such as a warning about garbage, under -W error. Plain pytest then exits with 1.
                self.tell("late error", traceback.format_exc())
                ending = None
            elif not self._is_written_off:
                self.stop_run("internal", traceback.format_exc())
        if not self.input:
            self.tell("exited", ending)
        elif self.is_single and self._status is not None and isinstance(ending, int):
            self._tell_exit_status(self._status, ending)
        self._leave()

    def _prepare_options(self) -> None:
        config = self.config
        if self.is_single:
            self._single = SingleWorker(self)
            config.pluginmanager.register(self._single)
        else:
            config.option.basetemp = self.input["basetemp"]
        replaced = dict(_WHILE_CONFIGURING)
        if single.is_first_worker(config):
            del replaced["cacheclear"]
        elif self.input["color"]:
            replaced["color"] = self.input["color"]
        self._parsed_options = {name: config.getoption(name, None) for name in replaced}
        vars(config.option).update(replaced)
        if not config.getoption("newfirst", False):
            cache.spare_new_first(config)
        # A terminal's tab is told of progress by the controller alone.
        config.pluginmanager.set_blocked("terminalprogress")
        config.hook.pytest_warden_worker_configure(config=config, worker=self)
        if self.is_single:
            self._single.before_configure()
        self._hide_session_output()

    def _hide_session_output(self) -> None:
        """With several workers, the controller runs the session's hooks and shows their output."""
        if not (self.is_single or self.is_broken) and capture.is_on(self.config):
            self.stdout.hide()

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_sessionstart(self, session: pytest.Session) -> Generator[None]:
        config = self.config
        if not self.input and config.option.collectonly:
            # A conftest has asked for that. Nothing needs supervising, so pytest goes on by itself.
            for plugin in (self, self._single, self._collection):
                hooks.remove(config, plugin)
            return (yield)
        if not self.input:
            self.tell("configured", self._single.configuration())
            self._take_input()
        self._arrival.stacks.arm()
        self.output = evidence.Output(config, self.link)
        vars(config.option).update(self._parsed_options)
        if (log := capture.log_file_handler(config)) and self.input["log_file"]:
            # Appended to, because every worker and the controller share the one file.
            stream = open(self.input["log_file"], "a", encoding="utf-8")  # noqa: SIM115
            log.setStream(stream).close()  # type: ignore[union-attr]
        if reporter := terminal.reporter(config):
            terminal.silence(reporter, session)
            config.get_terminal_writer().fullwidth = self.input["width"]
        if config.getoption("xmlpath", None):
            private.set_junit(config, Junit(config, self.tell, private.own_junit(config)))
        debug_plugins.in_worker(self)
        if self.input["shard"]:
            from pytest_warden.shards.selection import Selection

            config.pluginmanager.register(Selection(self))
        if not self.is_single:
            return (yield)
        self._single.before_session()
        result = yield
        self._single.after_session_start()
        return result

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_collection(self) -> Generator[None, Any, Any]:
        self.stdout.show()
        return (yield)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        __tracebackhide__ = True
        if own_loop.has_taken_over(session):
            self._collection.send(session, None)
            self.link.drained(False)
            return True
        has_tests = self._end_loading(session)
        if not has_tests:
            self.link.drained(False)
            if self.is_single:
                private.interrupt_for_collection_errors(session)
            return True
        self.reports = reports.Reports(self)
        self.config.pluginmanager.register(self.reports, "warden-reports")
        self.loop = Loop(self, session)
        self.interrupts.on_condemned = self.loop.condemned
        self.interrupts.is_debugged = self.loop.deadline.is_debugged
        try:
            if self.is_single:
                self._single.before_tests(session)
            else:
                # The controller runs them too, and what they print should appear once.
                stdout.around_report_hooks(self.config, self.stdout.hidden)
            self.loop.run()
        except BaseException:
            if not self._is_written_off:
                self.link.stop_run()
            raise
        finally:
            self._shared_setup.drain()
            self.link.set_clock(self.exit_limit)
            self.link.enter("session finish")
            self._hide_session_output()
        if self.is_single and not self._is_written_off:
            private.raise_if_stopped(session)
        return True

    def _end_loading(self, session: pytest.Session) -> bool:
        """Sends the collection, and may serve as the template. Returns whether tests may run."""
        arrival, candidate = self._arrival, self._arrival.candidate
        if candidate:
            candidate.effects.stop()
        suite = self._collection.describe(session)
        reply = self._collection.send(session, suite)
        if candidate and reply == "fingerprint":
            candidate.send_fingerprint(session)
            reply = self.link.await_reply()
        if isinstance(reply, list):
            if candidate:
                self._serve_as_template([candidate.generators[index] for index in reply])
            else:
                root = str(self.config.rootpath)
                self._serve_as_template(template.unseeded_by_guess(root, arrival.random_state))
        arrival.candidate = None
        return suite is not None

    def _serve_as_template(self, unseeded: list[Any]) -> None:
        self.link = self.interrupts.link = template.serve(self.link, unseeded)
        self._promotions_at_fork = exiting.promotions()
        self._arrival.stacks.renew(self.link)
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

    def pytest_internalerror(self, excrepr: object) -> bool | None:
        # Before the controller has a session, pytest shows the error here.
        if not self.input:
            return None
        # A lost worker may have left behind what stops this one. That fails only its own tests.
        if self.link.number and not self._collection.is_sent:
            self.tell("start failed", str(excrepr))
            _native.exit_now(1)
        if not self._is_written_off:
            self.stop_run("internal", str(excrepr))
        return True

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> Generator[None]:
        if isinstance(error := sys.exc_info()[1], pytest.UsageError):
            self.stop_run("usage", *map(str, error.args))
        if not self._collection.is_sent:
            self._collection.send(session, None)
        self.link.set_clock(self.exit_limit)
        self.link.enter("session finish")
        before = self._status = int(session.exitstatus)
        output = getattr(self.config, "workeroutput", {})
        output.update(
            exitstatus=before, shouldfail=session.shouldfail, shouldstop=session.shouldstop
        )
        try:
            result = yield
            self._has_finished = True
            return result
        except pytest.exit.Exception as error:
            self.stop_run("exit", error.msg, error.returncode)
            raise
        finally:
            self._tell_exit_status(before, session.exitstatus)
            self.link.note(wire.pack(("workeroutput", wire.plain(output, 1 << 28))))
            self.link.flush()

    def _tell_exit_status(self, before: int, after: int) -> None:
        """The only worker's plugins have the last word. One of several can only add a failure."""
        if self.is_single:
            counts = not self._is_written_off and (after != before or not self.halt)
        else:
            counts = bool(after) and after != before
        if counts:
            self.tell("exit status", (int(after), after != before))

    def pytest_unconfigure(self) -> None:
        if self._promotions_at_fork is not None:
            exiting.spare_last_collection(self._promotions_at_fork)

    def _leave(self) -> NoReturn:
        if not self._collection.is_sent:
            self.link.collected(None, wire.pack({"halt": self.halt}))
            self.link.await_reply()
        self._arrival.stacks.arm()
        self.link.set_clock(self.exit_limit)
        self.link.enter("exit")
        self.link.done()
        # Worker 0 shuts down in full, so that what the imports made is finalised at least once.
        is_fork = self._promotions_at_fork is not None
        if self._arrival.embedded or self.is_broken or (is_fork and self.link.number):
            exiting.exit_without_freeing(finalise=not self._arrival.embedded)
        _native.exit_interpreter()


def _exit_code(error: SystemExit) -> int:
    """As Python ends on it."""
    if error.code is None or isinstance(error.code, int):
        return int(error.code or 0)
    print(error.code, file=sys.stderr)
    return 1
