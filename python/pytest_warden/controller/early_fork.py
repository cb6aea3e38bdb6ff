"""Whether the first worker can be a fork of the controller, which spares it pytest's start-up."""

from __future__ import annotations

import os
import sys
import threading
from typing import Any

import pytest

from pytest_warden.controller import watchdog
from pytest_warden.private import hooks

# Whatever is loaded by now was not watched for hazards. These are known to have none at import.
_KNOWN = {
    "_pytest",
    "pytest_warden",
    "xdist",
    "pytest_timeout",
    "pytest_cov",
    "anyio",
    "_hypothesis_pytestplugin",
    "pytest_asyncio",
    "pytest_mock",
    "pytest_rerunfailures",
    "pytest_randomly",
    "pytest_order",
    "pytest_django",
    "pytest_html",
    "pytest_metadata",
    "pytest_reportlog",
    "pytest_sugar",
    "pytest_poolwatch",
    "syrupy",
    "allure_pytest",
}
# A plugin object with one of these changes what runs, and so must be in the workers.
_SHAPING = (
    *("pytest_collection_modifyitems", "pytest_generate_tests", "pytest_ignore_collect"),
    *("pytest_collect_file", "pytest_pycollect_makeitem", "pytest_pyfunc_call", "pytest_addoption"),
    *("pytest_runtest_setup", "pytest_runtest_call", "pytest_runtest_makereport"),
)


def is_chosen(config: pytest.Config, start: str, in_time: bool, vetted: Any) -> bool:
    """``vetted`` lists more plugins, if an earlier run has watched them load."""
    possible = in_time and start != "spawn" and _is_alone()
    objects = [p for p in config.invocation_params.plugins or () if not isinstance(p, str)]
    if needed := [plugin for plugin in objects if _shapes_tests(plugin)]:
        if not possible:
            raise pytest.UsageError(
                f"--warden cannot pass the plugin object {needed[0]!r} to spawned workers: "
                "put it in a module, and pass that module's name"
            )
        return True
    plugins = [plugin for _, plugin in config.pluginmanager.list_name_plugin() if plugin]
    known = set(map(hooks.package_of, plugins)) <= _KNOWN.union(vetted or ())
    return possible and known and watchdog.pytest_is_the_program(config) and not _is_traced()


def _is_alone() -> bool:
    main = threading.current_thread() is threading.main_thread()
    return sys.platform == "linux" and main and len(os.listdir("/proc/self/task")) == 1


def _is_traced() -> bool:
    monitoring = getattr(sys, "monitoring", None)
    tools = monitoring and any(monitoring.get_tool(tool) for tool in range(6))
    return bool(tools or sys.gettrace() or sys.getprofile())


def _shapes_tests(plugin: object) -> bool:
    members = [member for kind in type(plugin).__mro__ for member in vars(kind).items()]
    members += getattr(plugin, "__dict__", {}).items()
    return any(name in _SHAPING or hooks.is_fixture(member) for name, member in members)
