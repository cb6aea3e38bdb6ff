"""The plugin that makes this pytest the controller: it replaces collection and the test loop."""

from __future__ import annotations

import contextlib
import dataclasses
import gc
from collections.abc import Generator

import pytest

from pytest_warden.config.settings import Settings, read_deadlines
from pytest_warden.config.values import Sources
from pytest_warden.controller import program
from pytest_warden.controller.context import ControllerContext
from pytest_warden.controller.faults import Faults
from pytest_warden.controller.launch import Launch
from pytest_warden.controller.live import LiveRun
from pytest_warden.controller.run import Run
from pytest_warden.controller.signals import Signals
from pytest_warden.protocol import codec
from pytest_warden.runtime import log
from pytest_warden.runtime.precompile import Precompiler

# pytest keeps every report, so a garbage collector that runs often walks them all in vain.
_GC_THRESHOLD = 200_000


class Controller:
    """Connects pytest's session to the engine."""

    def __init__(self, config: pytest.Config, launch: Launch, settings: Settings) -> None:
        self._config, self._launch, self._settings = config, launch, settings
        self._run: Run | None = None
        self._faults: Faults | None = None
        self._undo = contextlib.ExitStack()
        config.add_cleanup(self._undo.close)

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionstart(self, session: pytest.Session) -> None:
        self._faults_of(session)
        # With one worker, the header must wait for the lines of that worker's plugins.
        if single := self._launch.single:
            run = self.begin(session)
            run.follow(until=lambda: single.header is not None or run.events.collection.has_arrived)

    def pytest_collection(self, session: pytest.Session) -> bool:
        run = self.begin(session)
        run.collect(Precompiler(self._config, self._launch.folder).steps)
        return True

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        self.begin(session).run_tests()
        return True

    def _faults_of(self, session: pytest.Session) -> Faults:
        if self._faults is None:
            self._faults = Faults(session)
            self._launch.supervision.report_fault = self._faults.report
        return self._faults

    def begin(self, session: pytest.Session) -> Run:
        """Lets the engine begin, unless that has been done."""
        if self._run:
            return self._run
        config, launch = self._config, self._launch
        # A conftest's pytest_configure may have changed the deadlines.
        deadlines = read_deadlines(Sources(config, config.option))
        settings = self._settings = dataclasses.replace(self._settings, deadlines=deadlines)
        launch.set_deadlines(settings)
        log.debug(f"controller: {settings}")

        signals = Signals(launch, lambda: run.events.display)
        source = LiveRun(config, launch, settings, signals, self._undo.close)
        run = self._run = Run(session, settings, source, self._faults_of(session))
        after_engine = self._undo.enter_context(contextlib.ExitStack())
        self._undo.callback(launch.close)
        self._undo.callback(signals.uninstall)
        self._undo.callback(run.events.display.end)
        self._undo.callback(gc.set_threshold, *gc.get_threshold())
        gc.set_threshold(_GC_THRESHOLD)

        context = ControllerContext(
            config=config,
            settings=settings,
            engine=launch.engine,
            run_folder=launch.folder,
            invocation=launch.invocation,
            forks_controller=launch.forks_controller,
            worker_environ=launch.worker_environ,
            send_to_workers=lambda message: source.keep_for_workers(codec.encode_whole(message)),
            say=run.events.display.say,
            warn=run.events.summary.warnings.append,
            after_engine=after_engine.callback,
        )
        config.hook.pytest_warden_controller_start(controller=context)
        signals.install()
        launch.engine.begin(settings.for_engine())
        config.hook.pytest_warden_run_begun()
        return run

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_sessionfinish(self) -> Generator[None]:
        self._undo.close()
        if program.is_pytest_itself(self._config):
            # pytest and Python would each walk every report in search of garbage on the way out.
            gc.freeze()
        return (yield)
