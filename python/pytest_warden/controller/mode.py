"""With every option parsed: whether this run has workers."""

from __future__ import annotations

import dataclasses
from collections.abc import Generator
from typing import Any

import pytest

from pytest_warden import compat, settings, startup
from pytest_warden.compat import coverage_run
from pytest_warden.controller.launch import Launch
from pytest_warden.controller.session import Controller
from pytest_warden.private import cache, hooks, terminal
from pytest_warden.values import Sources
from pytest_warden.worker import marks


class ModeChoice:
    def __init__(self, launch: Launch, debugged: bool) -> None:
        self._launch, self._debugged = launch, debugged
        self._in_process = False

    @pytest.hookimpl(wrapper=True)
    def pytest_cmdline_main(self, config: pytest.Config) -> Generator[None, Any, Any]:
        if (single := self._launch.single) and (code := single.apply_options()) is not None:
            hooks.answer(config, "pytest_cmdline_main", code)
            return (yield)
        if config.option.help or config.option.version:
            return (yield)
        chosen = settings.read(config, config.option)
        if self._debugged or (startup.runs_no_test(config.option) and not single):
            self._launch.close()
            compat.stop_timing(config)
            config.option.numprocesses, config.option.dist = None, "no"
        elif chosen.workers or chosen.needs_supervision or self._launch.is_started:
            cache.spare_new_first(config)
            self._supervise(config, chosen)
        else:
            self._in_process = True
            config.option.numprocesses, config.option.dist = 0, "no"
        return (yield)

    def _supervise(self, config: pytest.Config, chosen: settings.Settings) -> Controller:
        chosen = dataclasses.replace(
            chosen, workers=1 if self._launch.single else max(chosen.workers, 1)
        )
        if not self._launch.is_started:
            self._launch.start(is_early=False)
        controller = Controller(config, self._launch, chosen)
        compat.take_over(config, chosen, self._launch.run_id)
        config.pluginmanager.register(controller, "warden-controller")
        if self._launch.coverage:
            config.pluginmanager.register(coverage_run.Controller(self._launch.coverage))
        if chosen.shard:
            from pytest_warden.shards.results import Results

            config.pluginmanager.register(Results(config, self._launch, chosen))
        return controller

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool | None:
        """``-n 0`` learns of a timeout in code only now, and then needs one worker after all."""
        config = session.config
        if self._in_process and _has_timeout(session):
            controller = self._supervise(config, settings.read(config, config.option))
            controller.begin(session)
            controller.collect(already_reported=True)
            return controller.pytest_runtestloop(session)
        reporter = terminal.reporter(config)
        if reporter and self._debugged:
            reporter.write_line("warden: under a debugger, tests run here and without deadlines")
        return None


def _has_timeout(session: pytest.Session) -> bool:
    config = session.config
    deadlines = settings.read_deadlines(Sources(config, config.option))
    return bool(deadlines["timeout"] or any(marks.read(item).timeout for item in session.items))
