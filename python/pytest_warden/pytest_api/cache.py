"""The state of ``--lf``, ``--ff``, ``--nf`` and ``--sw``.

A worker builds the state during collection, and the controller saves it.
"""

from __future__ import annotations

import pickle
from collections.abc import Callable
from typing import Any

import pytest
from _pytest import cacheprovider

from pytest_warden.pytest_api import hooks

_KNOWN_IDS = "cache/nodeids"


def _cache_plugins(config: pytest.Config) -> tuple[Any, Any, Any]:
    """pytest's last-failed, new-first and stepwise plugins. Each may be ``None``."""
    get = config.pluginmanager.get_plugin
    return get("lfplugin"), get("nfplugin"), get("stepwiseplugin")


def stop_tracking_failures(config: pytest.Config) -> None:
    """Stops a worker from updating its list for ``--lf``, which nobody reads."""
    if failed := _cache_plugins(config)[0]:
        hooks.remove(config, failed, ["pytest_runtest_logreport"])


def leave_saving_to_controller(config: pytest.Config) -> None:
    """Stops the cache plugins from saving, in a worker that they take for a plain pytest."""
    for plugin in filter(None, _cache_plugins(config)):
        hooks.remove(config, plugin, ["pytest_sessionfinish"])


def plugins(config: pytest.Config) -> list[object]:
    return list(filter(None, _cache_plugins(config)))


def has_skipped_files(config: pytest.Config) -> bool:
    """Whether ``--lf`` has left out files in which no test had failed."""
    return bool(getattr(_cache_plugins(config)[0], "_skipped_files", 0))


def drops_passed_tests(config: pytest.Config) -> bool:
    """``--lf`` drops tests from a file's report only once it has found a failure."""
    return config.pluginmanager.has_plugin("lfplugin-collskip")


def _key(nodeid: str) -> object:
    """The key under which the cache plugins store a test."""
    if not hasattr(pytest.Item, "id"):
        return nodeid
    from _pytest.nodeid import NodeId

    return NodeId.parse(nodeid)


def put_first(config: pytest.Config) -> Callable[[str], bool] | None:
    """Which tests ``--ff`` or ``--nf`` moved to the front, if either is in force."""
    failed, new, _ = _cache_plugins(config)
    if failed and config.getoption("failedfirst") and failed.lastfailed:
        return lambda nodeid: _key(nodeid) in failed.lastfailed
    if new and new.active:
        known = set(config.cache.get(_KNOWN_IDS, []))
        return lambda nodeid: bool(known) and nodeid not in known
    return None


def state(config: pytest.Config) -> bytes:
    """What ``--lf`` and ``--sw`` learnt during collection. The controller saves it at the end."""
    failed, _, stepwise = _cache_plugins(config)
    names = ("cached_info", "lastfailed") if stepwise else ()
    steps = {name: getattr(stepwise, name) for name in names if hasattr(stepwise, name)}
    return pickle.dumps((failed and failed.lastfailed, steps))


def restore(config: pytest.Config, saved: bytes, nodeids: list[str]) -> None:
    """Gives the controller's cache plugins the ``state`` of a worker, and records new test ids."""
    failed, new, stepwise = _cache_plugins(config)
    if not (failed or new or stepwise):
        return
    last_failed, steps = pickle.loads(saved)
    if failed:
        failed.lastfailed = last_failed
    if new and not (known := set(config.cache.get(_KNOWN_IDS, []))).issuperset(nodeids):
        # The file is UTF-8, which has no form for a surrogate.
        storable = (nodeid for nodeid in nodeids if nodeid.isascii() or nodeid.isprintable())
        config.cache.set(_KNOWN_IDS, sorted(known.union(storable)))
    if stepwise:
        vars(stepwise).update(steps)


class _Inactive:
    """Stands in for pytest's new-first plugin when ``--nf`` is not given."""

    active = False


def spare_new_first(config: pytest.Config) -> None:
    """Keeps pytest from creating its new-first plugin. Call this before pytest is configured.

    That plugin parses every test id that pytest has ever seen, which only ``--nf`` needs.
    """
    module: Any = cacheprovider
    real = module.NFPlugin

    def make_inactive(_config: pytest.Config) -> object:
        module.NFPlugin = real
        return _Inactive()

    module.NFPlugin = make_inactive
    config.add_cleanup(lambda: setattr(module, "NFPlugin", real))
