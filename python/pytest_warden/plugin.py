"""The entry point. Without ``--warden`` it registers options, markers and fixtures, and no more."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterator
from typing import TYPE_CHECKING, Any

import pytest

from pytest_warden import features
from pytest_warden.config import options
from pytest_warden.pytest_api import parser as parser_api

if TYPE_CHECKING:
    from pytest_warden.pytest_api.terminal import Reporter

_NUMPROCESSES = "warden-numprocesses"


def pytest_addoption(parser: pytest.Parser, pluginmanager: pytest.PytestPluginManager) -> None:
    options.add_own(parser)
    options.add(parser, (option for option in features.OPTIONS if not option.is_shared))
    pluginmanager.register(options.Numprocesses(parser), _NUMPROCESSES)
    if config := pluginmanager.get_plugin("pytestconfig"):
        config.add_cleanup(lambda: features.notify_of_failed_start(config))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_load_initial_conftests(
    early_config: pytest.Config, parser: pytest.Parser, args: list[str]
) -> Generator[None]:
    __tracebackhide__ = True
    numprocesses = early_config.pluginmanager.unregister(name=_NUMPROCESSES)
    # Every plugin has added its options by now, so it is known which shared ones are missing.
    shared = [option for option in features.OPTIONS if option.is_shared]
    options.add(parser, shared)
    if any(arg.startswith(f"--{option.name}") for arg in map(str, args) for option in shared):
        # Otherwise pytest would take a flag's value for a path in which to look for conftests.
        parser_api.parse_again(early_config, args)
    known = early_config.known_args_namespace
    asked = known.warden or any(getattr(known, o.key) for o in features.OPTIONS if o.implies_warden)
    if asked and not known.no_warden:
        from pytest_warden.startup import roles

        # The list may be a caller's own, which it passes to pytest.main() again.
        given = list(args)

        def restore_args() -> None:
            args[:] = given

        early_config.add_cleanup(restore_args)
        args.insert(0, "--warden")
        with roles.loading_conftests(early_config, parser, args):
            return (yield)

    if asked:
        options.accept_without_warden(early_config, parser, args)
    if numprocesses:
        numprocesses.give_back(early_config, args, takes_share=asked)
    try:
        return (yield)
    finally:
        # Added after the conftests have loaded, so that a conftest can define its own --timeout.
        added = options.add_shared(parser)
        early_config.pluginmanager.register(_IgnoredFlagsWarning([] if known.no_warden else added))


@pytest.hookimpl(trylast=True)
def pytest_configure(config: pytest.Config) -> None:
    options.add_markers(config, features.MARKERS)
    if config.option.no_warden:
        config.option.warden = False
    if config.getoption("warden") and not hasattr(config.hook, "pytest_warden_message"):
        raise pytest.UsageError(
            "--warden needs pytest-warden to load before the conftests: let pytest load it by "
            "itself, or pass -p warden"
        )
    features.load(config, config.option, without_warden=True)


class _IgnoredFlagsWarning:
    """In a run without ``--warden``, warns that a flag which warden added had no effect."""

    def __init__(self, flags: list[str]) -> None:
        self._flags = flags

    def pytest_terminal_summary(self, terminalreporter: Reporter, config: pytest.Config) -> None:
        names = {
            "--timeout": "timeout",
            "--session-timeout": "session_timeout",
            "-n": "numprocesses",
        }
        ours = {flag: config.getoption(names[flag]) for flag in names if flag in self._flags}
        if given := [flag for flag, value in ours.items() if value not in (None, "0")]:
            need = "needs" if len(given) == 1 else "need"
            text = f"warden: {' and '.join(given)} {need} --warden, and had no effect on this run"
            terminalreporter.write_line(text, yellow=True)


@pytest.fixture(scope="session")
def warden_run_once(request: pytest.FixtureRequest) -> Iterator[Callable[..., Any]]:
    """``warden_run_once(key, fn)`` runs ``fn`` once in the whole run, and shares its JSON value."""
    from pytest_warden.features.run_once import sharing

    with sharing.for_session(request) as run_once:
        yield run_once


@pytest.fixture
def warden_slots(request: pytest.FixtureRequest) -> dict[str, tuple[int, ...]]:
    """The slots that this test holds of each of its resources, such as ``{"gpu": (2, 3)}``."""
    from pytest_warden.features.resources import held

    return held.slots_of(request.node)


@pytest.fixture(scope="session")
def worker_id(request: pytest.FixtureRequest) -> str:
    """The worker's name, such as ``gw0``, or ``master`` in a run that is not parallel."""
    return str(getattr(request.config, "workerinput", {}).get("workerid", "master"))


@pytest.fixture(scope="session")
def testrun_uid(request: pytest.FixtureRequest) -> str:
    """An id that is the same in every worker of a run, and new in each run."""
    import uuid

    from_controller = getattr(request.config, "workerinput", {}).get("testrunuid")
    return str(from_controller or request.config.getoption("testrunuid", None) or uuid.uuid4().hex)
