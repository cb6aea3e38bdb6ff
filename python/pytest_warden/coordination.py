"""Set-up that runs once, however many processes ask for it. This module is public."""

from pytest_warden.features.run_once.sharing import RunOnceError, run_once

__all__ = ["RunOnceError", "run_once"]
