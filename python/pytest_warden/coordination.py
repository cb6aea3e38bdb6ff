"""Helpers for fixtures that share something with other workers. This module is public."""

from pytest_warden.features.resources.declarations import needs_resource
from pytest_warden.features.run_once.sharing import RunOnceError, run_once

__all__ = ["RunOnceError", "needs_resource", "run_once"]
