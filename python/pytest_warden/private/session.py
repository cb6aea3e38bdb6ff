"""The session's fixtures, temporary folders, caches and end."""

from __future__ import annotations

import functools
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


def remember_hook_proxies(session: pytest.Session) -> Callable[[], None]:
    """pytest works out which conftests apply at each of a test's many hook calls.

    Returns the function that forgets, for when the plugins change.
    """
    remembering = functools.cache(session.gethookproxy)
    vars(session)["gethookproxy"] = remembering
    return remembering.cache_clear
