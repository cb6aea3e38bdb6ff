"""Putting the parts of ``--warden-changed`` together, in the controller and in each worker."""

from __future__ import annotations

import functools
import sys
from collections.abc import Generator
from pathlib import Path

import pytest

from pytest_warden import _native
from pytest_warden.config.settings import Needs
from pytest_warden.config.values import Sources
from pytest_warden.controller.context import ControllerContext
from pytest_warden.features.changed import settings
from pytest_warden.features.changed.choice import Choice, Chooser, Plan
from pytest_warden.features.changed.observer import Observer
from pytest_warden.features.changed.outcomes import Outcomes
from pytest_warden.features.changed.scopes import Scopes
from pytest_warden.features.changed.summary import AffectedFirst, Summary
from pytest_warden.runtime import bytecode, errors
from pytest_warden.worker.context import WorkerContext

_NAME = "warden-changed-controller"


def _log_in(run_folder: Path) -> Path:
    return run_folder / "dependencies"


def _is_on_cluster(given: Sources) -> bool:
    return any(value for _, value in given.own("cluster"))


def pytest_warden_needs(given: Sources) -> Needs | None:
    manager = given.config.pluginmanager
    if not manager.has_plugin(_NAME) and (chosen := settings.read(given)):
        manager.register(
            _OnCluster() if _is_on_cluster(given) else _Controller(given, chosen), _NAME
        )
    if isinstance(controller := manager.get_plugin(_NAME), _Controller):
        return controller.needs
    return None


def pytest_warden_worker_start(worker: WorkerContext) -> None:
    config = worker.config
    # A fork has the controller's.
    if config.pluginmanager.has_plugin(_NAME):
        config.pluginmanager.unregister(name=_NAME)
    chosen = settings.read(Sources(config, config.known_args_namespace))
    if chosen and not worker.is_on_cluster:
        config.pluginmanager.register(_Worker(Observer(config, chosen.folders), chosen))


class _OnCluster:
    """The nodes' files cannot be observed from here."""

    def pytest_warden_controller_start(self, controller: ControllerContext) -> None:
        controller.warn("--warden-changed has no effect on a cluster, so all tests were chosen")


class _Controller:
    """Checks the record, and has it brought up to date."""

    def __init__(self, given: Sources, chosen: settings.ChangedSettings) -> None:
        self._given, self._config, self._chosen = given, given.config, chosen
        self._observer: Observer | None = None
        self._log: Path | None = None
        self._is_watching = bool(given.config.hook.pytest_warden_is_watching(given=given))
        self._why_all = "for watch mode" if self._is_watching else None
        if settings.is_measuring_coverage(given):
            self._why_all = "since coverage is measured"

    @functools.cached_property
    def _selection(self) -> _native.ChangedSelection:
        chosen, command = self._chosen, None if self._why_all else settings.command(self._given)
        properties, path = settings.properties(self._config), [entry or "." for entry in sys.path]
        compiles = functools.partial(settings.compiles, self._given)
        try:
            return _native.ChangedSelection(chosen.folders, properties, path, command, compiles)
        except ValueError as error:
            raise pytest.UsageError(f"--warden-changed-ignore: {error}") from None

    @property
    def plan(self) -> Plan:
        return Plan(self._selection.plan, self._selection.is_idle, bool(self._why_all))

    @property
    def needs(self) -> Needs:
        if self._why_all:
            return Needs(supervision=True)
        selection = self._selection
        return Needs(supervision=True, one_worker=selection.is_idle, is_brief=selection.is_brief)

    @pytest.hookimpl(trylast=True)
    def pytest_warden_before_launch(self) -> None:
        # Stale bytecode would give the new source a pass that the old one has earned.
        for source in self._selection.changed_files:
            bytecode.remove_stale(source)
        if not self._selection.is_idle:
            try:
                self._selection.start_recording(self._chosen.declared)
            except ValueError as error:
                raise pytest.UsageError(f"--warden-changed-depends: {error}") from None

    def pytest_warden_controller_loading(self) -> None:
        """What a conftest does in the controller alone can affect the tests too."""
        self._observer = Observer(self._config, self._chosen.folders)
        self._config.add_cleanup(self._observer.stop)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_cmdline_main(self, config: pytest.Config) -> Generator[None, object, object]:
        summary = Summary(self._chosen.lists_reasons, self._why_all)
        config.pluginmanager.register(summary)
        if self._observer and config.option.collectonly:
            options, announce = settings.options_with_effect(config), summary.pytest_warden_message
            config.pluginmanager.register(
                Chooser(self._observer, self.plan, self._chosen.always, "test", options, announce)
            )
        return (yield)

    def pytest_warden_controller_start(self, controller: ControllerContext) -> None:
        controller.send_to_workers(self.plan)
        register = self._config.pluginmanager.register
        if self._is_watching:
            register(AffectedFirst(functools.partial(controller.say, always=True, bold=True)))
        if not self._selection.is_idle:
            self._log = _log_in(controller.run_folder)
            with errors.explained("make the log of dependencies"):
                self._log.touch()
                self._selection.follow(self._log)
            register(Outcomes(self._selection, self._chosen.folders.record))

    def pytest_warden_planned(self) -> None:
        if self._observer and self._log:
            self._observer.stop()
            with errors.explained("write the log of dependencies"):
                self._observer.tracer.flush(self._log)


class _Worker:
    """Begins to choose and record once the controller's plan has arrived."""

    def __init__(self, observer: Observer, chosen: settings.ChangedSettings) -> None:
        self._observer, self._chosen = observer, chosen
        self._options = ""

    @pytest.hookimpl(tryfirst=True)
    def pytest_warden_worker_configure(self, config: pytest.Config) -> None:
        self._options = settings.options_with_effect(config)

    def pytest_warden_worker_ready(self, worker: WorkerContext) -> None:
        config, observer = worker.config, self._observer

        def announce(choice: Choice) -> None:
            worker.count_as_deselected(choice.uncollected)
            worker.send_whole(choice)

        if folder := worker.temp_folder:
            observer.tracer.add_own_folder(folder)
        for plan in worker.received(Plan):
            chooser = Chooser(
                observer, plan, self._chosen.always, worker.dist, self._options, announce
            )
            config.pluginmanager.register(chooser)
            config.pluginmanager.register(Scopes(observer, _log_in(worker.run_folder)))
