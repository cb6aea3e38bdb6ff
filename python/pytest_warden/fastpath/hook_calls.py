"""Makes the hook calls of each test in Rust, where only pytest and warden implement the hook."""

from __future__ import annotations

import sys
from typing import Any

import pluggy

from pytest_warden import _native
from pytest_warden.fastpath.patcher import Known, Patcher
from pytest_warden.pytest_api import hooks

_CALLING = "pluggy._execution" if "pluggy._execution" in sys.modules else "pluggy._callers"
KNOWN: Known = {
    _CALLING: ("_multicall",),
    "pluggy._manager": ("PluginManager._hookexec",),
    "_pytest.runner": ("runtestprotocol",),
}

# pytest_pyfunc_call is left out, so that the frames just above a test are the usual ones.
_HOOKS = (
    *("pytest_runtest_protocol", "pytest_runtest_logstart", "pytest_runtest_logfinish"),
    *("pytest_runtest_setup", "pytest_runtest_call", "pytest_runtest_teardown"),
    *("pytest_runtest_makereport", "pytest_runtest_logreport", "pytest_report_teststatus"),
    *("pytest_fixture_setup", "pytest_fixture_post_finalizer"),
)


def _is_own(hook: pluggy.HookImpl) -> bool:
    is_simple = not (hook.hookwrapper or hook.kwargnames or hook.plugin is None)
    return is_simple and not hooks.is_foreign(hook.plugin)


def install(patcher: Patcher) -> None:
    manager: Any = patcher.config.pluginmanager
    calls = _native.HookCalls(manager, sys.modules[_CALLING]._multicall, _is_own)
    for name in _HOOKS:
        caller = getattr(patcher.config.hook, name)
        if getattr(caller, "_hookexec", None) == manager._hookexec:
            patcher.set(caller, "_hookexec", calls)
