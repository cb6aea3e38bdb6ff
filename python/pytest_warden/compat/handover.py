"""Leaving a plugin's end-of-run work to the worker that replaces the only worker."""

from __future__ import annotations

from collections.abc import Iterable

from pytest_warden.pytest_api import hooks
from pytest_warden.worker.context import WorkerContext


def leave_to_replacement(worker: WorkerContext, plugin: object, names: Iterable[str]) -> None:
    """In a terminating worker: removes the plugin's hooks, unless no replacement will follow."""
    if plugin and worker.is_single and not worker.is_run_stopped():
        hooks.remove(worker.config, plugin, names)
