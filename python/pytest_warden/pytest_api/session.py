"""The session's fixtures, temporary folders, caches and end."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from types import FrameType
from typing import Any

import pytest
from _pytest import junitxml, skipping
from _pytest.outcomes import OutcomeException

from pytest_warden.pytest_api import hooks

__all__ = ["OutcomeException"]

# Takes the node whose fixtures stay up. pytest passes only items, but a collector works too.
Teardown = Callable[[Any], None]


def swap_teardown(session: pytest.Session, teardown: Teardown) -> Teardown:
    """Replaces the function that tears fixtures down to what the next node needs."""
    state: Any = session._setupstate
    former: Teardown = state.teardown_exact
    state.teardown_exact = teardown
    return former


def is_set_up(session: pytest.Session) -> bool:
    """Whether any node still has its fixtures set up."""
    return bool(session._setupstate.stack)


def is_set_up_for_another(item: pytest.Item) -> bool:
    """Whether fixtures are set up for a node that does not contain this item."""
    return not set(item.session._setupstate.stack) <= set(item.listchain())


def is_expected_to_fail(item: pytest.Item) -> bool:
    return item.stash.get(skipping.xfailed_key, None) is not None


def forget_expected_failure(item: pytest.Item) -> None:
    item.stash[skipping.xfailed_key] = None


def machinery(session: pytest.Session) -> list[object]:
    """pytest's central objects. A heap walk skips them, because they refer to everything else."""
    config, manager = session.config, session.config.pluginmanager
    own = [plugin for plugin in manager.get_plugins() if not hooks.is_foreign(plugin)]
    own += [hook for hook in sys.meta_path if hooks.package_of(hook) == "_pytest"]
    return [config, config.option, config._parser, manager, config.hook, session, *own]


def added_to(holder: pytest.Config | pytest.Session) -> dict[str, object]:
    """The holder's attributes and stash entries, which is where plugins keep their values."""
    stashed = enumerate(holder.stash._storage.values())
    named = {name: value for name, value in vars(holder).items() if value is not holder.stash}
    return named | {f"stash[{number}]": value for number, value in stashed}


def fixture_info(item: pytest.Item) -> Any:
    """pytest's record of the item's fixtures, or ``None`` for an item without fixtures.

    The parameter cases of one function share the record.
    """
    return getattr(item, "_fixtureinfo", None)


def request_of(item: pytest.Item) -> pytest.FixtureRequest | None:
    return getattr(item, "_request", None) or None


def resolved_fixtures(request: pytest.FixtureRequest | None) -> dict[str, Any]:
    """The definition of each fixture that the test has got so far, by any means."""
    return getattr(request, "_fixture_defs", {})


def fixture_functions(info: Any) -> list[object]:
    """The functions of all the fixtures in a ``fixture_info``, including overridden ones."""
    return [fixture.func for defined in info.name2fixturedefs.values() for fixture in defined]


def used_fixture_functions(info: Any) -> Iterator[object]:
    """The functions in a ``fixture_info`` that run. An overridden one runs only if asked for."""
    for name, definitions in info.name2fixturedefs.items():
        for fixture in reversed(definitions):
            yield fixture.func
            if name not in fixture.argnames:
                break


def is_fixture(value: object) -> bool:
    """Whether ``@pytest.fixture`` has been applied. pytest 8.4 changed how it marks that."""
    return hasattr(value, "_fixture_function_marker") or hasattr(value, "_pytestfixturefunction")


def wide_fixtures(info: Any) -> Iterator[pytest.FixtureDef[object]]:
    """The fixtures in a ``fixture_info`` whose scope is wider than a function."""
    for definitions in info.name2fixturedefs.values() if info else ():
        # pytest passes a plain parameter through a pseudo-fixture, which costs nothing.
        is_pseudo_fixture = definitions[-1].func.__module__ == "_pytest.python"
        if definitions[-1].scope != "function" and not is_pseudo_fixture:
            yield definitions[-1]


def base_temp(config: pytest.Config) -> Path | None:
    """Creates the run's folder for ``tmp_path``. ``None`` with that plugin disabled."""
    factory = getattr(config, "_tmp_path_factory", None)
    return factory.getbasetemp() if factory else None


def base_temp_is_used(config: pytest.Config) -> bool:
    return getattr(getattr(config, "_tmp_path_factory", None), "_basetemp", None) is not None


def move_base_temp(config: pytest.Config, folder: str | None) -> None:
    """Sets the folder for ``tmp_path``, as ``--basetemp`` does."""
    config.option.basetemp = folder
    factory = getattr(config, "_tmp_path_factory", None)
    if factory and folder:
        factory._given_basetemp, factory._basetemp = Path(folder), None


def share_base_temp(config: pytest.Config, folder: str | None) -> None:
    """Sets the folder for ``tmp_path`` to one that another process has made and will remove."""
    factory = getattr(config, "_tmp_path_factory", None)
    if factory and folder and factory._basetemp is None:
        factory._given_basetemp = factory._basetemp = Path(folder)


def interrupt_for_collection_errors(session: pytest.Session) -> None:
    """Raises if collection had errors, as pytest does at the start of its test loop."""
    if session.testsfailed and not session.config.option.continue_on_collection_errors:
        plural = "" if session.testsfailed == 1 else "s"
        raise session.Interrupted(f"{session.testsfailed} error{plural} during collection")


def count_failure(session: pytest.Session) -> None:
    """Counts a failure towards the exit code, but never towards ``--maxfail``."""
    session.testsfailed += 1


def raise_if_stopped(session: pytest.Session) -> None:
    """Raises if the session was asked to stop, as pytest does in its test loop."""
    if session.shouldfail:
        raise session.Failed(session.shouldfail)
    if session.shouldstop:
        raise session.Interrupted(session.shouldstop)


def entry_function_name(frame: FrameType) -> str:
    """The frame's function name if it is in the module of ``pytest.main``, or else ``""``."""
    return frame.f_code.co_name if frame.f_globals.get("__name__") == "_pytest.config" else ""


def unconfigure(config: pytest.Config) -> None:
    config._ensure_unconfigure()


def junit(config: pytest.Config) -> Any:
    """The JUnit writer that fixtures and plugins find, which may be a stand-in."""
    return config.stash.get(junitxml.xml_key, None)


def set_junit(config: pytest.Config, stand_in: object) -> None:
    config.stash[junitxml.xml_key] = stand_in  # type: ignore[misc]
    config.pluginmanager.register(stand_in)


def own_junit(config: pytest.Config) -> Any:
    """pytest's real JUnit writer, if it is registered in this process."""
    plugins = config.pluginmanager.get_plugins()
    return next((plugin for plugin in plugins if isinstance(plugin, junitxml.LogXML)), None)


def drop_own_junit(config: pytest.Config) -> None:
    if writer := own_junit(config):
        config.pluginmanager.unregister(writer)


def report_keepers(session: pytest.Session) -> list[object]:
    """pytest's own plugins that record reports for other plugins to read at the end."""
    return [session, own_junit(session.config)]


def pytest_timeout_default(config: pytest.Config) -> float | None:
    """The default timeout in the private attribute where pytest-timeout keeps it."""
    return getattr(config, "_env_timeout", None)
