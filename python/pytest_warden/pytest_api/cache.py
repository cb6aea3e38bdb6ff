"""What ``--lf``, ``--ff``, ``--nf`` and ``--sw`` know: workers learn, the controller saves."""

from __future__ import annotations

import pickle
from collections.abc import Callable
from typing import Any

import pytest
from _pytest import cacheprovider

from pytest_warden.pytest_api import hooks

_KNOWN_IDS = "cache/nodeids"


def _cache_plugins(config: pytest.Config) -> tuple[Any, Any, Any]:
    get = config.pluginmanager.get_plugin
    return get("lfplugin"), get("nfplugin"), get("stepwiseplugin")


def stop_tracking_failures(config: pytest.Config) -> None:
    """In a worker, whose list for ``--lf`` nobody reads."""
    if failed := _cache_plugins(config)[0]:
        hooks.remove(config, failed, ["pytest_runtest_logreport"])


def leave_saving_to_controller(config: pytest.Config) -> None:
    """For a worker that pytest's plugins do not know for one."""
    for plugin in filter(None, _cache_plugins(config)):
        hooks.remove(config, plugin, ["pytest_sessionfinish"])


def plugins(config: pytest.Config) -> list[object]:
    return list(filter(None, _cache_plugins(config)))


def _key(nodeid: str) -> Any:
    """How the cache plugins know a test."""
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
    active = False


def spare_new_first(config: pytest.Config) -> None:
    """Before configuring: pytest would parse every id that it has ever seen, just for ``--nf``."""
    module: Any = cacheprovider
    real = module.NFPlugin

    def once(_config: pytest.Config) -> object:
        module.NFPlugin = real
        return _Inactive()

    module.NFPlugin = once
    config.add_cleanup(lambda: setattr(module, "NFPlugin", real))
