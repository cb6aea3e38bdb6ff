"""In the pytest that the user has started: whether this run has workers, and starting them."""

from __future__ import annotations

import argparse
import contextlib
import dataclasses
import importlib
from collections.abc import Generator, Iterator
from typing import TYPE_CHECKING

import pytest

from pytest_warden import compat, features
from pytest_warden.compat import coverage_run
from pytest_warden.config import debuggers, marks, settings
from pytest_warden.config.values import Sources
from pytest_warden.controller.early_fork import ForkedWorker
from pytest_warden.controller.launch import Launch
from pytest_warden.pytest_api import cache, hooks, terminal
from pytest_warden.runtime import errors
from pytest_warden.worker.selection import SelectionStage

if TYPE_CHECKING:
    from pytest_warden.controller.session import Controller

# With one of these options, pytest runs no test.
_WITHOUT_TESTS = (
    *("help", "version", "markers", "cacheshow", "collectonly", "setupplan"),
    *("showfixtures", "show_fixtures_per_test"),
)


def _runs_no_test(options: argparse.Namespace) -> bool:
    return any(getattr(options, name, None) for name in _WITHOUT_TESTS)


class ModeChoice:
    """Chooses twice: before the conftests load, so that workers start early, and again after."""

    def __init__(self, given: Sources) -> None:
        self._config = config = given.config
        self._is_debugged = debuggers.is_under_debugger(given)
        if self._is_debugged:
            debuggers.make_room_for_tracer(given.options)
        early = settings.read(given)
        has_tests = not (self._is_debugged or _runs_no_test(given.options))
        if has_tests:
            config.hook.pytest_warden_before_launch(given=given, settings=early)
        self._starts_early = has_tests and bool(early.workers or early.needs_supervision)
        self._is_in_process = False
        self._coverage = coverage_run.running()
        early = dataclasses.replace(early, workers=max(early.workers, 1))
        self._launch = Launch(config, early, coverage_run.settings_of(self._coverage))

    def launch_early(self) -> ForkedWorker | None:
        """Returns ``None`` in the controller, and returns again in each worker forked from it."""
        return self._launch.start(is_early=True) if self._starts_early else None

    @contextlib.contextmanager
    def loading_conftests(self, args: list[str]) -> Iterator[None]:
        # Imported only now, while the first workers are already loading.
        importlib.import_module("pytest_warden.controller.session")
        if self._launch.is_single:
            self._launch.follow_single_worker(args)
        compat.prepare_controller(self._config, self._launch.is_started)
        self._config.pluginmanager.register(self, "warden-mode")
        if not self._launch.single:
            self._config.hook.pytest_warden_controller_loading()
        try:
            yield
        except OSError as error:
            raise errors.for_shortage(error) or error from None
        self._launch.note_conftests_loaded()

    @pytest.hookimpl(wrapper=True)
    def pytest_cmdline_main(self, config: pytest.Config) -> Generator[None, object, object]:
        if (single := self._launch.single) and (code := single.apply_options()) is not None:
            hooks.answer(config, "pytest_cmdline_main", code)
            return (yield)
        if config.option.help or config.option.version:
            return (yield)
        chosen = self._read_settings()
        if self._is_debugged or (_runs_no_test(config.option) and not single):
            if config.option.collectonly:
                config.pluginmanager.register(SelectionStage())
            self._launch.close()
            compat.stop_timing(config)
            config.option.numprocesses, config.option.dist = None, "no"
        elif chosen.workers or chosen.needs_supervision or self._launch.is_started:
            cache.spare_new_first(config)
            self._supervise(chosen)
        else:
            self._is_in_process = True
            config.option.numprocesses, config.option.dist = 0, "no"
        return (yield)

    def _read_settings(self) -> settings.Settings:
        given = Sources(self._config, self._config.option)
        features.load(self._config, given.options)
        self._config.hook.pytest_warden_adjust_options(given=given)
        return settings.read(given)

    def _supervise(self, chosen: settings.Settings) -> Controller:
        from pytest_warden.controller.session import Controller

        config, launch = self._config, self._launch
        chosen = dataclasses.replace(chosen, workers=1 if launch.single else max(chosen.workers, 1))
        if not launch.is_started:
            launch.start(is_early=False)
        controller = Controller(config, launch, chosen)
        compat.take_over(config, chosen, launch.run_id)
        config.pluginmanager.register(controller, "warden-controller")
        if self._coverage:
            config.pluginmanager.register(coverage_run.Controller(self._coverage))
        return controller

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool | None:
        """``-n 0`` learns of a timeout in code only now, and then needs one worker after all."""
        if self._is_in_process and _has_timeout(session):
            run = self._supervise(self._read_settings()).begin(session)
            run.collect(idle_work=iter(()), is_shown=False)
            run.run_tests()
            return True
        reporter = terminal.reporter(self._config)
        if reporter and self._is_debugged:
            reporter.write_line("warden: under a debugger, tests run here and without deadlines")
        return None


def _has_timeout(session: pytest.Session) -> bool:
    deadlines = settings.read_deadlines(Sources(session.config, session.config.option))
    return bool(deadlines.timeout or any(marks.read(item).timeout for item in session.items))
