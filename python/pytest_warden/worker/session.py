"""A worker's life inside pytest, from its conftests to its exit."""

from __future__ import annotations

import contextlib
import os
import sys
import traceback
from collections.abc import Generator, Iterator
from typing import NoReturn

import pytest

from pytest_warden import _native, fastpath
from pytest_warden._native import Phase
from pytest_warden.fastpath.patcher import Patcher
from pytest_warden.protocol import codec, messages, wire
from pytest_warden.pytest_api import cache, capture, hooks, terminal
from pytest_warden.pytest_api import session as session_api
from pytest_warden.runtime import errors, log, single
from pytest_warden.worker import evidence, exiting, identity, own_loop, stdout, template
from pytest_warden.worker.bootstrap import WorkerBootstrap
from pytest_warden.worker.collection import Collection
from pytest_warden.worker.context import WorkerContext
from pytest_warden.worker.junit import Junit
from pytest_warden.worker.loop import Loop
from pytest_warden.worker.selection import SelectionStage
from pytest_warden.worker.single import SingleWorker
from pytest_warden.worker.state import WorkerState

# While it configures, a worker must not clear or overwrite what the controller makes.
_WHILE_CONFIGURING: dict[str, object] = {"cacheclear": False, "log_file": os.devnull, "debug": None}
# Plugins pass whole tables to the controller, so the usual limit on texts is too low for those.
_LONGEST_OUTPUT_TEXT = 1 << 28


class Worker:
    """The plugin that makes this process a worker. Its methods are in the order of their calls."""

    _output: evidence.Output
    _loop: Loop
    _single: SingleWorker

    def __init__(self, config: pytest.Config, started: WorkerBootstrap, patcher: Patcher) -> None:
        self._config, self._started = config, started
        # Each stage has its own: loading, collecting and running.
        self._patcher = patcher
        self._state = WorkerState(config, started)
        self.context = WorkerContext(self._state, lambda: self._loop)
        self._collection = Collection(self._state)
        self._has_begun = self._has_finished = False
        # The user's values of the options in _WHILE_CONFIGURING.
        self._parsed_options: dict[str, object] = {}
        # None unless this process is a fork of the template.
        self._promotions_at_fork: int | None = None
        # The session's exit status before any hook has changed it.
        self._status: int | None = None

    # Starting.

    @contextlib.contextmanager
    def loading_conftests(self) -> Iterator[None]:
        config = self._config
        # The only worker is configured first, and the controller after it.
        goes_first = single.is_first_worker(config)
        if not goes_first:
            self._started.barrier.hold_changes()
        config.add_cleanup(self._end_unless_begun)
        try:
            yield
        except BaseException:
            self._end_unless_begun()
        if not goes_first:
            self._await_input()
        config.pluginmanager.register(self, "warden-worker")
        config.pluginmanager.register(self._collection, "warden-collection")

    def _end_unless_begun(self) -> None:
        """After an error in a conftest or in the arguments, which is the controller's to show."""
        if not self._has_begun:
            if shortage := errors.for_shortage(sys.exc_info()[1]):
                self._state.stop_run(messages.UsageHalt([str(shortage)]))
            self._state.send(messages.StartFailed(traceback.format_exc()))
            self._started.barrier.wait()
            _native.exit_now(1)

    def _await_input(self) -> None:
        self._started.barrier.wait()
        identity.take_input(self._state)
        identity.apply_environ(self._state.input.environ)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_cmdline_main(self) -> Generator[None, int | None, None]:
        state = self._state
        self._has_begun = True
        self._prepare_options()
        code: int | None = int(pytest.ExitCode.INTERNAL_ERROR)
        usage_errors = None
        try:
            try:
                code = int((yield) or 0)
            finally:
                session_api.unconfigure(self._config)
        except pytest.UsageError as error:
            code, usage_errors = None, list(map(str, error.args))
            state.stop_run(messages.UsageHalt(usage_errors))
        except BaseException as error:
            code = self._handle_escaped(error)
        if not state.has_input:
            state.send(messages.ExitedEarly(code or 0, usage_errors))
        elif state.is_single and self._status is not None and code is not None:
            self._send_exit_status(self._status, code)
        self._exit()

    def _handle_escaped(self, error: BaseException) -> int | None:
        """For an error that pytest has let out. Returns the exit code, if that is to count."""
        state = self._state
        if isinstance(error, SystemExit) and state.is_single and not state.is_being_replaced:
            return _exit_code(error)
        if not state.has_input:
            traceback.print_exc()
        elif self._has_finished and not state.is_being_replaced:
            # Such as a warning about garbage, under -W error. Plain pytest then exits with 1.
            number, text = state.link.number, traceback.format_exc()
            state.link.fault(f"worker {number} failed after its session\n{text}")
            return None
        elif not state.is_being_replaced:
            state.stop_run(messages.InternalErrorHalt(traceback.format_exc()))
        return int(pytest.ExitCode.INTERNAL_ERROR)

    def _prepare_options(self) -> None:
        config, state = self._config, self._state
        if state.is_single:
            self._single = SingleWorker(state)
            config.pluginmanager.register(self._single)
        else:
            config.option.basetemp = state.input.base_temp
        replaced = dict(_WHILE_CONFIGURING)
        if single.is_first_worker(config):
            del replaced["cacheclear"]
        elif state.input.color:
            replaced["color"] = state.input.color
        self._parsed_options = {name: config.getoption(name, None) for name in replaced}
        vars(config.option).update(replaced)
        if not config.getoption("newfirst", False):
            cache.spare_new_first(config)
        # Only the controller tells a terminal's tab of the progress.
        config.pluginmanager.set_blocked("terminalprogress")
        config.hook.pytest_warden_worker_configure(config=config)
        if state.is_single:
            self._single.before_configure()
        self._hide_session_output()

    def _hide_session_output(self) -> None:
        """With several workers, the controller runs the session's hooks and shows their output."""
        state = self._state
        if not (state.is_single or state.is_broken) and capture.is_on(self._config):
            state.stdout.hide()

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_sessionstart(self, session: pytest.Session) -> Generator[None]:
        config, state = self._config, self._state
        if not state.has_input and config.option.collectonly:
            # A conftest has asked for that. Nothing needs supervising, so pytest goes on by itself.
            for plugin in (self, self._single, self._collection):
                hooks.remove(config, plugin)
            return (yield)
        if not state.has_input:
            state.send(self._single.configuration())
            self._await_input()
        self._take_over_output(session)
        config.hook.pytest_warden_worker_ready(worker=self.context)
        config.pluginmanager.register(SelectionStage())
        if not state.is_single:
            return (yield)
        self._single.before_session()
        result = yield
        self._single.after_session_start()
        return result

    def _take_over_output(self, session: pytest.Session) -> None:
        config, state = self._config, self._state
        self._started.stacks.arm()
        with errors.explained("create a worker's files"):
            self._output = evidence.Output(config, state.link)
        vars(config.option).update(self._parsed_options)
        if (handler := capture.log_file_handler(config)) and state.input.log_file:
            # Every worker and the controller append to the one file.
            stream = open(state.input.log_file, "a", encoding="utf-8")  # noqa: SIM115
            handler.setStream(stream).close()  # type: ignore[union-attr]
        if reporter := terminal.reporter(config):
            terminal.silence(reporter, session)
            config.get_terminal_writer().fullwidth = state.input.terminal_width
        if config.getoption("xmlpath", None):
            session_api.set_junit(config, Junit(config, state.send, session_api.own_junit(config)))

    # Collecting and running.

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_collection(self) -> Generator[None, object, object]:
        self._state.stdout.show()
        self._switch_patches(fastpath.COLLECTING)
        return (yield)

    def _switch_patches(self, patches: tuple[str, ...]) -> None:
        self._patcher.uninstall()
        self._patcher = Patcher(self._config)
        self._patcher.install(patches)

    def pytest_collectstart(self) -> None:
        self._patcher.check()

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        __tracebackhide__ = True
        state = self._state
        if own_loop.has_taken_over(session):
            self._collection.send(session, None)
            state.link.drained(False)
        elif self._end_loading(session):
            self._run_tests(session)
        else:
            state.link.drained(False)
            if state.is_single:
                session_api.interrupt_for_collection_errors(session)
        return True

    def _end_loading(self, session: pytest.Session) -> bool:
        """Sends the collection, and may serve as the template. Returns whether tests may run."""
        started, candidate = self._started, self._started.candidate
        if candidate:
            candidate.effects.stop()
        suite = self._collection.describe(session)
        reply = self._collection.send(session, suite)
        if candidate and reply == "fingerprint":
            candidate.send_fingerprint(session)
            reply = self._state.link.await_reply()
        if isinstance(reply, list) and candidate:
            self._serve_as_template([candidate.generators[index] for index in reply])
        elif isinstance(reply, list):
            root = str(self._config.rootpath)
            self._serve_as_template(template.unseeded_by_guess(root, started.random_state))
        started.candidate = None
        return suite is not None

    def _serve_as_template(self, unseeded: list[object]) -> None:
        """Returns in each fork."""
        state = self._state
        log.debug(f"{state.link.name} becomes the template")
        self._patcher.prepare(fastpath.RUNNING)
        state.link = state.interrupts.link = template.serve(state.link, unseeded)
        self._promotions_at_fork = exiting.promotions()
        with errors.explained("create a worker's files"):
            self._started.stacks.renew(state.link)
            self._output.renew(state.link)
        state.link.await_reply()
        identity.take_input(state)

    def _run_tests(self, session: pytest.Session) -> None:
        __tracebackhide__ = True
        state = self._state
        loop = self._loop = Loop(state, session, self._output)
        state.interrupts.on_terminating = loop.on_terminating
        state.interrupts.is_debugged = loop.deadline.is_debugged
        try:
            if state.is_single:
                self._single.before_tests(session, loop.reports)
            else:
                # The controller runs these hooks too, and what they print should appear once.
                stdout.around_report_hooks(self._config, state.stdout.hidden)
            self._switch_patches(fastpath.RUNNING)
            loop.run(self._patcher)
        except BaseException:
            if not state.is_being_replaced:
                state.link.stop_run()
            raise
        finally:
            self._await_other_workers()
            state.link.set_clock(state.exit_limit)
            state.link.enter(Phase.SESSION_FINISH)
            self._hide_session_output()
        if state.is_single and not state.is_being_replaced:
            session_api.raise_if_stopped(session)

    def _await_other_workers(self) -> None:
        """What ends a session, such as an exit handler, may remove what other workers still use."""
        link = self._state.link
        # Such a worker cannot wait, and so leaves in place what it has shared with the others.
        if self._state.is_being_replaced:
            link.drained(False)
            return
        link.set_clock(None)
        link.drained(True)
        link.await_reply()
        self._config.hook.pytest_warden_tests_over(worker=self.context)

    # Ending.

    def pytest_keyboard_interrupt(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        state, error = self._state, excinfo.value
        if isinstance(error, pytest.exit.Exception):
            state.stop_run(messages.ExitHalt(error.msg, error.returncode))
        elif state.is_being_replaced:
            pass
        elif isinstance(error, pytest.Session.Interrupted):
            state.stop_run(messages.StopHalt(shouldfail=False, shouldstop=str(error)))
        else:
            state.stop_run(messages.KeyboardHalt())

    def pytest_internalerror(self, excrepr: object) -> bool | None:
        state = self._state
        # Before the controller has a session, pytest shows the error here.
        if not state.has_input:
            return None
        # A lost worker may have left behind what stops this one. That fails only its own tests.
        if state.link.number and not self._collection.is_sent:
            state.send(messages.StartFailed(str(excrepr)))
            _native.exit_now(1)
        if not state.is_being_replaced:
            state.stop_run(messages.InternalErrorHalt(str(excrepr)))
        return True

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> Generator[None]:
        state = self._state
        if isinstance(error := sys.exc_info()[1], pytest.UsageError):
            state.stop_run(messages.UsageHalt(list(map(str, error.args))))
        if not self._collection.is_sent:
            self._collection.send(session, None)
        state.link.set_clock(state.exit_limit)
        state.link.enter(Phase.SESSION_FINISH)
        before = self._status = int(session.exitstatus)
        output = getattr(self._config, "workeroutput", {})
        output.update(
            exitstatus=before, shouldfail=session.shouldfail, shouldstop=session.shouldstop
        )
        try:
            result = yield
            self._has_finished = True
            return result
        except pytest.exit.Exception as error:
            state.stop_run(messages.ExitHalt(error.msg, error.returncode))
            raise
        finally:
            self._send_exit_status(before, session.exitstatus)
            state.send_whole(messages.WorkerOutput(wire.plain(output, _LONGEST_OUTPUT_TEXT)))
            state.link.session_finished(before)

    def _send_exit_status(self, before: int, after: int) -> None:
        """The only worker's plugins have the last word. One of several can only add a failure."""
        state = self._state
        if state.is_single:
            counts = not state.is_being_replaced and (after != before or state.halt is None)
        else:
            counts = bool(after) and after != before
        if counts:
            state.send(messages.ExitStatus(int(after), is_from_hook=after != before))

    def pytest_unconfigure(self) -> None:
        if self._promotions_at_fork is not None:
            exiting.spare_last_collection(self._promotions_at_fork)

    def _exit(self) -> NoReturn:
        state, link = self._state, self._state.link
        if not self._collection.is_sent:
            link.collected(None, codec.encode(messages.NoCollection()))
            link.await_reply()
        self._started.stacks.arm()
        link.set_clock(state.exit_limit)
        link.enter(Phase.EXIT)
        link.done()
        # Worker 0 shuts down in full, so that what the imports made is finalised at least once.
        is_later_fork = self._promotions_at_fork is not None and link.number > 0
        if self._started.is_launched or state.is_broken or is_later_fork:
            exiting.exit_without_freeing(finalise=not self._started.is_launched)
        exiting.exit_in_full(self._config)


def _exit_code(error: SystemExit) -> int:
    """The code with which Python would end on this error."""
    if error.code is None or isinstance(error.code, int):
        return int(error.code or 0)
    print(error.code, file=sys.stderr)
    return 1
