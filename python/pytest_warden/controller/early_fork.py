"""Forking the workers off the controller before the conftests load.

The workers then skip pytest's start-up. A fork is also the only way for them to get the state of a
program that called ``pytest.main()``.
"""

from __future__ import annotations

import atexit
import os
import random
import sys
import weakref
from typing import NamedTuple

import pytest

from pytest_warden import _native
from pytest_warden.controller import program
from pytest_warden.protocol.inputs import Invocation
from pytest_warden.pytest_api import hooks
from pytest_warden.runtime.code_origin import CodeOrigin
from pytest_warden.runtime.forking import generators

# Forks share whatever plugins create at import. These are known to create nothing.
_FORK_SAFE_PLUGINS = {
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
_HOOKS_THAT_AFFECT_TESTS = (
    *("pytest_collection_modifyitems", "pytest_generate_tests", "pytest_ignore_collect"),
    *("pytest_collect_file", "pytest_pycollect_makeitem", "pytest_pyfunc_call", "pytest_addoption"),
    *("pytest_runtest_setup", "pytest_runtest_call", "pytest_runtest_makereport"),
)
_padding: list[object] = []


class ForkedWorker(NamedTuple):
    """What ``fork`` returns in a worker."""

    link: _native.Link
    invocation: Invocation
    # Whether a program called pytest.main(). The worker must not run that program's clean-up.
    is_launched: bool


def is_chosen(config: pytest.Config, is_allowed: bool) -> bool:
    """Whether this run's workers are forked from the controller."""
    possible = is_allowed and sys.platform == "linux"
    objects = [p for p in config.invocation_params.plugins or () if not isinstance(p, str)]
    if not possible and (needed := [plugin for plugin in objects if _affects_tests(plugin)]):
        raise pytest.UsageError(
            f"--warden cannot pass the plugin object {needed[0]!r} to spawned workers: "
            "put it in a module, and pass that module's name"
        )
    if not possible or not program.is_pytest_itself(config):
        return possible
    plugins = [plugin for _, plugin in config.pluginmanager.list_name_plugin() if plugin]
    is_known = set(map(hooks.package_of, plugins)) <= _FORK_SAFE_PLUGINS
    return is_known and len(os.listdir("/proc/self/task")) == 1 and not _is_traced()


def fork(config: pytest.Config, invocation: Invocation) -> _native.Origin | ForkedWorker:
    """Forks the process that workers come from. Returns in the controller and in each worker."""
    for stream in filter(None, (sys.stdout, sys.stderr)):
        stream.flush()
    state = random.getstate()
    loaded = set(sys.modules)
    forked = _native.fork_origin()
    if not isinstance(forked, _native.Link):
        return forked
    is_launched = not program.is_pytest_itself(config)
    if is_launched:
        _drop_exit_handlers()
        # Output goes to the controller, which writes it to whatever the launcher has put there.
        sys.stdout, sys.stderr = sys.__stdout__, sys.__stderr__
    if sys.stderr is None:
        # The controller's standard error is closed, but a worker's is a pipe.
        sys.stderr = sys.__stderr__ = os.fdopen(2, "w", 1, closefd=False)  # type: ignore[misc]
    if "gevent" in loaded:
        sys.modules["gevent"].reinit()
    if invocation.is_single:
        # Python seeds its generator afresh in a fork, though a launcher may have seeded it.
        random.setstate(state)
    else:
        generators.reseed(generators.of_libraries(CodeOrigin(invocation.rootdir)))
        _shift_addresses()
    return ForkedWorker(forked, invocation, is_launched)


def _shift_addresses() -> None:
    """Allocates a random amount of memory, so that each fork's objects get other addresses.

    Some code makes names from ``id()``, and those would collide between forks.
    """
    for size in range(0, 480, 16):
        _padding.extend(bytes(size + 2) for _ in range(random.randrange(64)))
    for make in (object, float, list, dict, lambda: (_padding,)):
        _padding.extend(make() for _ in range(random.randrange(512)))


def _drop_exit_handlers() -> None:
    """Drops the calling program's exit handlers, which would remove its files as a worker ends."""
    atexit._clear()
    for finalizer in weakref.finalize._registry:  # type: ignore[attr-defined]
        finalizer.atexit = False
    weakref.finalize._registered_with_atexit = False  # type: ignore[attr-defined]


def _is_traced() -> bool:
    monitoring = getattr(sys, "monitoring", None)
    tools = monitoring and any(monitoring.get_tool(tool) for tool in range(6))
    return bool(tools or sys.gettrace() or sys.getprofile())


def _affects_tests(plugin: object) -> bool:
    members = [member for kind in type(plugin).__mro__ for member in vars(kind).items()]
    members += getattr(plugin, "__dict__", {}).items()
    return any(
        name in _HOOKS_THAT_AFFECT_TESTS or hooks.is_fixture(member) for name, member in members
    )
