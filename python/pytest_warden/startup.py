"""What ``--warden`` does before the conftests load: it makes this process controller or worker."""

from __future__ import annotations

import argparse
import contextlib
import dataclasses
import re
from collections.abc import Iterator

import pytest

from pytest_warden import compat, options, settings, single
from pytest_warden.debug import wishes
from pytest_warden.private import exempt_from_rewriting, parser
from pytest_warden.values import SWITCH, Sources, first
from pytest_warden.worker import boot

# With these no test runs.
_IN_PROCESS = (
    *("help", "version", "markers", "cacheshow", "collectonly", "setupplan"),
    *("showfixtures", "show_fixtures_per_test"),
)


def runs_no_test(given: argparse.Namespace) -> bool:
    return any(getattr(given, name, None) for name in _IN_PROCESS)


@contextlib.contextmanager
def _naming_a_clash(flags: list[str]) -> Iterator[None]:
    try:
        yield
    except (ValueError, argparse.ArgumentError) as error:
        text = str(error)
        if "conflicting" not in text and "already added" not in text:
            raise
        if clashes := [flag for flag in flags if flag in re.findall(r"-[-\w]+", text)]:
            advice = "which has its own meaning under --warden: rename the conftest's"
            raise pytest.UsageError(f"a conftest defines {clashes[0]}, {advice}") from None
        raise


@contextlib.contextmanager
def loading_conftests(
    config: pytest.Config, option_parser: pytest.Parser, args: list[str]
) -> Iterator[None]:
    exempt_from_rewriting()
    taken = options.add_shared(option_parser)
    options.add_rare(option_parser, args)
    parser.parse_again(config, args)
    compat.install(config)

    known, arrival = config.known_args_namespace, boot.take_arrival()
    given = Sources(config, known)
    debugged = arrival is None and wishes.is_under_debugger(given)
    if debugged or first(SWITCH, *given.own("debug-from-start")):
        wishes.make_room_for_tracer(known)
    if arrival is None:
        from pytest_warden.controller.launch import Launch

        early = settings.read(config, known)
        has_workers = not (debugged or runs_no_test(known))
        if has_workers and early.needs_host:
            from pytest_warden.ui import host

            host.serve(config, early)
        launch = Launch(config, dataclasses.replace(early, workers=max(early.workers, 1)))
        if has_workers and (early.workers or early.needs_supervision):
            arrival = launch.start(is_early=True)
    if arrival is None:
        from pytest_warden.controller.mode import ModeChoice

        if launch.is_single:
            launch.follow_single_worker(args)
        compat.prepare_controller(config, launch.is_started)
        config.pluginmanager.register(ModeChoice(launch, debugged), "warden-mode")
        with launch.loading_conftests(), _naming_a_clash(taken):
            yield
    else:
        from pytest_warden.worker.session import Worker

        if arrival.is_single:
            config.stash[single.IS_FIRST_WORKER] = arrival.link.number == 0
        with Worker(config, arrival).loading_conftests():
            yield
