"""What ``--warden`` does before the conftests load: it makes this process controller or worker."""

from __future__ import annotations

import argparse
import contextlib
import re
from collections.abc import Iterator

import pytest

from pytest_warden import compat, fastpath, features, hookspecs
from pytest_warden.config import options
from pytest_warden.config.values import Sources
from pytest_warden.fastpath.patcher import Patcher
from pytest_warden.pytest_api import exempt_from_rewriting, parser
from pytest_warden.runtime import log, single
from pytest_warden.worker import bootstrap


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
    config.pluginmanager.add_hookspecs(hookspecs)
    compat.install(config)
    log.start()
    given = Sources(config, config.known_args_namespace)
    patcher = Patcher(config, given.options)
    patcher.install(fastpath.LOADING)
    features.load(config, given.options)
    config.hook.pytest_warden_adjust_options(given=given)

    worker = bootstrap.take_spawned()
    if worker is None:
        # A spawned worker imports nothing of the controller.
        from pytest_warden.startup import mode

        choice = mode.ModeChoice(given)
        forked = choice.launch_early()
        if forked is None:
            with choice.loading_conftests(args), _naming_a_clash(taken):
                yield
            return
        worker = bootstrap.begin(*forked)
    with _as_worker(config, worker, patcher):
        yield


def _as_worker(
    config: pytest.Config, started: bootstrap.WorkerBootstrap, patcher: Patcher
) -> contextlib.AbstractContextManager[None]:
    from pytest_warden.worker.session import Worker

    if started.invocation.is_single:
        config.stash[single.IS_FIRST_WORKER] = started.link.number == 0
    worker = Worker(config, started, patcher)
    compat.prepare_worker(worker.context, started.invocation.coverage)
    config.hook.pytest_warden_worker_start(worker=worker.context)
    return worker.loading_conftests()
