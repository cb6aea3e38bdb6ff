"""The session's fixtures, temporary folders, caches and end."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pytest
from _pytest import junitxml, skipping
from _pytest.outcomes import OutcomeException

from pytest_warden.pytest_api import hooks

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


def is_set_up_for_another(item: pytest.Item) -> bool:
    return not set(item.session._setupstate.stack) <= set(item.listchain())


def is_expected_to_fail(item: pytest.Item) -> bool:
    return item.stash.get(skipping.xfailed_key, None) is not None


def forget_expected_failure(item: pytest.Item) -> None:
    item.stash[skipping.xfailed_key] = None


def machinery(session: pytest.Session) -> list[object]:
    """pytest's own objects, through which everything reaches everything else."""
    config, manager = session.config, session.config.pluginmanager
    own = [plugin for plugin in manager.get_plugins() if not hooks.is_foreign(plugin)]
    own += [hook for hook in sys.meta_path if hooks.package_of(hook) == "_pytest"]
    return [config, config.option, config._parser, manager, config.hook, session, *own]


def added_to(holder: pytest.Config | pytest.Session) -> dict[str, object]:
    """Its attributes and the entries of its stash, among which plugins keep their values."""
    stashed = enumerate(holder.stash._storage.values())
    named = {name: value for name, value in vars(holder).items() if value is not holder.stash}
    return named | {f"stash[{number}]": value for number, value in stashed}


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


def share_base_temp(config: pytest.Config, folder: str | None) -> None:
    """Uses a folder that another process has made, and will clear away."""
    factory = getattr(config, "_tmp_path_factory", None)
    if factory and folder and factory._basetemp is None:
        factory._given_basetemp = factory._basetemp = Path(folder)


def interrupt_for_collection_errors(session: pytest.Session) -> None:
    """As pytest's own loop begins."""
    if session.testsfailed and not session.config.option.continue_on_collection_errors:
        plural = "s" * (session.testsfailed != 1)
        raise session.Interrupted(f"{session.testsfailed} error{plural} during collection")


def count_failure(session: pytest.Session) -> None:
    """For the exit code. Unlike a failed report, it never stops the run under ``--maxfail``."""
    session.testsfailed += 1


def raise_if_stopped(session: pytest.Session) -> None:
    """As pytest's own loop ends."""
    if session.shouldfail:
        raise session.Failed(session.shouldfail)
    if session.shouldstop:
        raise session.Interrupted(session.shouldstop)


def unconfigure(config: pytest.Config) -> None:
    config._ensure_unconfigure()


def junit(config: pytest.Config) -> Any:
    return config.stash.get(junitxml.xml_key, None)


def set_junit(config: pytest.Config, stand_in: Any) -> None:
    config.stash[junitxml.xml_key] = stand_in
    config.pluginmanager.register(stand_in)


def own_junit(config: pytest.Config) -> Any:
    """pytest's real writer, if it is at work in this process."""
    plugins = config.pluginmanager.get_plugins()
    return next((plugin for plugin in plugins if isinstance(plugin, junitxml.LogXML)), None)


def drop_own_junit(config: pytest.Config) -> None:
    if writer := own_junit(config):
        config.pluginmanager.unregister(writer)


def report_keepers(session: pytest.Session) -> list[object]:
    """pytest's own plugins whose account of the reports other plugins read at the end."""
    return [session, own_junit(session.config)]


def remember_hook_proxies(session: pytest.Session) -> Callable[[], None]:
    """pytest works out which conftests apply at each of a test's many hook calls.

    Returns the function that forgets, for when the plugins change.
    """
    remembering = functools.cache(session.gethookproxy)
    vars(session)["gethookproxy"] = remembering
    return remembering.cache_clear
