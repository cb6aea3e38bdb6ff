"""Loaded by ``pytest-warden debug`` and ``mcp``. Turns off watch, ui and editor holds.

Coverage is turned off too, because ``--cov-fail-under`` would fail a test that passes.

PYTEST_DONT_REWRITE
"""

from __future__ import annotations

from collections.abc import Generator
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from pytest_warden.config.values import Sources


@pytest.hookimpl(wrapper=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> Generator[None]:
    """pytest would refuse ``--no-cov`` on the command line if pytest-cov were not loaded."""
    early_config.known_args_namespace.cov_source = []
    return (yield)


@pytest.hookimpl(optionalhook=True, tryfirst=True)
def pytest_warden_adjust_options(given: Sources) -> None:
    vars(given.options).update(warden_watch=False, warden_ui=False, warden_debug=False)
