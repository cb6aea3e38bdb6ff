"""The worker of a run with one worker. It sends the controller what its plugins would show."""

from __future__ import annotations

import contextlib
import io
import os
from collections.abc import Generator, Iterator

import pytest

from pytest_warden.protocol import messages
from pytest_warden.pytest_api import cache, capture, hooks, terminal
from pytest_warden.pytest_api import session as session_api
from pytest_warden.worker import stdout
from pytest_warden.worker.catch_up import ENDING_HOOKS, CatchUp
from pytest_warden.worker.reports import Reports
from pytest_warden.worker.state import WorkerState

_MARKER = "PYTEST_WARDEN_WORKER"
# A plugin that runs in the controller has these hooks removed here, so that they run once.
_SHOWING_HOOKS = (
    *stdout.REPORT_HOOKS,
    *("pytest_collectreport", "pytest_warning_recorded", "pytest_report_header"),
    *("pytest_sessionfinish", "pytest_terminal_summary"),
)


class SingleWorker:
    """The plugin for the only worker's extra duties. It is registered before configuration."""

    def __init__(self, worker: WorkerState) -> None:
        self._worker, self._config = worker, worker.config
        self._environ = os.environ
        self._parsed = dict(vars(self._config.option))
        self._before_configure = self._parsed
        self._in_controller: set[str] = set()

    def before_configure(self) -> None:
        self._before_configure = dict(vars(self._config.option))

    def configuration(self) -> messages.Configured:
        """The options and plugins that the controller is to adopt."""
        config, before = self._config, self._before_configure
        changed = {
            name: value
            for name, value in vars(config.option).items()
            if name not in before or value is not before[name]
        }
        options = {name: _portable(value) for name, value in (self._parsed | changed).items()}
        is_temp_used = session_api.base_temp_is_used(config)
        return messages.Configured(
            options={name: value for name, value in options.items() if value is not _UNPORTABLE},
            in_controller=sorted(self._find_plugins_for_controller()),
            base_temp=str(session_api.base_temp(config)) if is_temp_used else None,
        )

    def _find_plugins_for_controller(self) -> set[str]:
        """The packages that draw the terminal, and those of objects that a caller holds."""
        given = self._config.invocation_params.plugins or ()
        held = {hooks.package_of(plugin) for plugin in given if not isinstance(plugin, str)}
        return held | terminal.foreign_authors(self._config)

    def before_session(self) -> None:
        config = self._config
        in_controller = self._worker.input.in_controller
        for plugin in config.pluginmanager.get_plugins():
            # The controller loads no conftest, whichever package that is in.
            if hooks.package_of(plugin) in in_controller and not hooks.is_conftest(plugin):
                hooks.remove(config, plugin, _SHOWING_HOOKS)
        session_api.share_base_temp(config, self._worker.input.base_temp)
        cache.leave_saving_to_controller(config)

    def after_session_start(self) -> None:
        is_shown = self._worker.input.shows_header and not self._worker.link.number
        self._worker.send(
            messages.Header(terminal.foreign_header(self._config) if is_shown else [])
        )

    def before_tests(self, session: pytest.Session, reports: Reports) -> None:
        """Sets up the report hooks, now that every conftest is loaded."""
        config = self._config
        stdout.around_report_hooks(config, self._as_controller)
        if not any(hooks.foreign(config, name) for name in (*stdout.REPORT_HOOKS, *ENDING_HOOKS)):
            session_api.drop_own_junit(config)
            return
        reports.counts_all = True
        self._worker.send(messages.HasReporters())
        self._worker.link.has_reporters()
        if self._worker.input.earlier_calls:
            with self._as_controller():
                CatchUp(self._worker, session, reports).run()

    @contextlib.contextmanager
    def _as_controller(self) -> Iterator[None]:
        """Hides the variable that marks this process as a worker.

        A hook that leaves reporting to the controller must report here, since it runs nowhere else.
        """
        value = self._environ.pop(_MARKER, None)
        try:
            yield
        finally:
            if value is not None:
                self._environ[_MARKER] = value

    def pytest_warden_terminating(self) -> None:
        """Stops plugins from reporting here, unless the run is over.

        The replacement worker will report this test and summarise the run.
        """
        if not self._worker.link.is_run_stopped():
            config = self._config
            listeners = hooks.foreign(config, "pytest_runtest_logreport")
            packages = {hooks.package_of(listener.plugin) for listener in listeners}
            for plugin in config.pluginmanager.get_plugins():
                if hooks.is_foreign(plugin) and hooks.package_of(plugin) in packages:
                    names = ("pytest_runtest_logreport", "pytest_terminal_summary")
                    hooks.remove(config, plugin, names)

    @pytest.hookimpl(wrapper=True)
    def pytest_unconfigure(self) -> Generator[None]:
        """Sends what the hooks print to the controller, which shows it after the summary."""
        if not (self._worker.has_input and capture.is_on(self._config)):
            return (yield)
        text = io.TextIOWrapper(io.BytesIO(), "utf-8", "replace", write_through=True)
        try:
            with contextlib.redirect_stdout(text):
                return (yield)
        finally:
            printed = text.buffer.getvalue().decode("utf-8", "replace")
            self._worker.send(messages.PluginOutput(printed, is_after_summary=True))

    @pytest.hookimpl(wrapper=True)
    def pytest_sessionfinish(self, exitstatus: int) -> Generator[None]:
        result = yield
        config, reporter = self._config, terminal.reporter(self._config)
        if session_api.own_junit(config) and not self._worker.link.number:
            self._worker.send(messages.JunitWritten())
        if reporter and exitstatus != pytest.ExitCode.INTERNAL_ERROR:
            call = hooks.foreign_caller(config, "pytest_terminal_summary")
            with terminal.recording(reporter) as text, self._as_controller():
                call(terminalreporter=reporter, exitstatus=exitstatus, config=config)
            self._worker.send_whole(messages.PluginOutput(text.getvalue(), is_after_summary=False))
        return result


_UNPORTABLE = object()


def _portable(value: object) -> object:
    """An option's value in types that can be sent to the controller, or ``_UNPORTABLE``."""
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if type(value) is list:
        members = list(map(_portable, value))
        return _UNPORTABLE if any(member is _UNPORTABLE for member in members) else members
    return value if type(value) in (type(None), bool, int, float, str) else _UNPORTABLE
