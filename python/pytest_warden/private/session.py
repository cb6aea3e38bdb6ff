"""The session's fixtures, temporary folders, caches and end."""

from __future__ import annotations

import pickle
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pytest
from _pytest import junitxml
from _pytest.outcomes import OutcomeException

__all__ = ["OutcomeException"]

Teardown = Callable[[Any], None]


def swap_teardown(session: pytest.Session, teardown: Teardown) -> Teardown:
    """Replaces the function that tears fixtures down to what the next node needs."""
    state: Any = session._setupstate
    former: Teardown = state.teardown_exact
    state.teardown_exact = teardown
    return former


def is_set_up(session: pytest.Session) -> bool:
    return bool(session._setupstate.stack)


def fixture_info(item: pytest.Item) -> Any:
    """Shared by the parameter cases of one function. ``None`` for an item without fixtures."""
    return getattr(item, "_fixtureinfo", None)


def wide_fixtures(info: Any) -> Iterator[pytest.FixtureDef[Any]]:
    for definitions in info.name2fixturedefs.values() if info else ():
        # pytest passes a plain parameter through a made-up fixture, which costs nothing.
        made_up = definitions[-1].func.__module__ == "_pytest.python"
        if definitions[-1].scope != "function" and not made_up:
            yield definitions[-1]


def base_temp(config: pytest.Config) -> Path | None:
    """Creates the run's folder for ``tmp_path``. ``None`` with that plugin disabled."""
    factory = getattr(config, "_tmp_path_factory", None)
    return factory.getbasetemp() if factory else None


def base_temp_is_used(config: pytest.Config) -> bool:
    return getattr(getattr(config, "_tmp_path_factory", None), "_basetemp", None) is not None


def move_base_temp(config: pytest.Config, folder: str | None) -> None:
    config.option.basetemp = folder
    factory = getattr(config, "_tmp_path_factory", None)
    if factory and folder:
        factory._given_basetemp, factory._basetemp = Path(folder), None


def unconfigure(config: pytest.Config) -> None:
    config._ensure_unconfigure()


def junit(config: pytest.Config) -> Any:
    return config.stash.get(junitxml.xml_key, None)


def set_junit(config: pytest.Config, stand_in: Any) -> None:
    config.stash[junitxml.xml_key] = stand_in
    config.pluginmanager.register(stand_in)


def _cache_plugins(config: pytest.Config) -> tuple[Any, Any, Any]:
    get = config.pluginmanager.get_plugin
    return get("lfplugin"), get("nfplugin"), get("stepwiseplugin")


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
        known = set(config.cache.get("cache/nodeids", []))
        return lambda nodeid: bool(known) and nodeid not in known
    return None


def cache_state(config: pytest.Config) -> bytes:
    """What ``--lf`` and ``--sw`` learnt during collection. The controller saves it at the end."""
    failed, _, stepwise = _cache_plugins(config)
    names = ("cached_info", "lastfailed") if stepwise else ()
    steps = {name: getattr(stepwise, name) for name in names if hasattr(stepwise, name)}
    return pickle.dumps((failed and failed.lastfailed, steps))


def restore_cache_state(config: pytest.Config, state: bytes, nodeids: list[str]) -> None:
    failed, new, stepwise = _cache_plugins(config)
    last_failed, steps = pickle.loads(state)
    if failed:
        failed.lastfailed = last_failed
    if new:
        known = set(map(str, new.cached_nodeids))
        new.cached_nodeids.update(_key(nodeid) for nodeid in nodeids if nodeid not in known)
    if stepwise:
        vars(stepwise).update(steps)
