"""Leaving a plugin's end of the run to the only worker's replacement."""

from __future__ import annotations

from collections.abc import Iterable

from pytest_warden.pytest_api import hooks
from pytest_warden.worker.context import WorkerContext


def leave_to_replacement(worker: WorkerContext, plugin: object, names: Iterable[str]) -> None:
    """In a worker that is being terminated: drops the plugin's hooks, unless none will follow."""
    if plugin and worker.is_single and not worker.is_run_stopped():
        hooks.remove(worker.config, plugin, names)
