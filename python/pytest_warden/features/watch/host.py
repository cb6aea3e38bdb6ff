"""Turning the pytest that the user started into the host, before it loads any of the project."""

from __future__ import annotations

import json
import os
import signal
import sys
from pathlib import Path
from typing import NamedTuple, NoReturn

import pytest

from pytest_warden import _native
from pytest_warden.config.settings import Settings
from pytest_warden.controller.supervision import streams
from pytest_warden.features.watch.settings import WatchSettings
from pytest_warden.protocol.engine import Program
from pytest_warden.runtime import hosted, terminal_sharing
from pytest_warden.runtime.programs import path_before_pytest, python_command

# The longest time before the host notices a signal.
_POLL_SECONDS = 0.05


class HostSettings(NamedTuple):
    """The argument of ``_native.Host``. See ``warden_ui::HostSettings``."""

    root_keeper: Program
    run: Program
    zygote: Program | None
    # The part of each run's request that never changes, as JSON.
    order: str
    rootdir: Path
    watch: bool
    stay: bool
    page_port: int | None
    grace: float


def serve(config: pytest.Config, settings: Settings, chosen: WatchSettings) -> NoReturn:
    streams.fill_closed_descriptors()
    given, port = config.invocation_params, chosen.page_port

    def program(function: str) -> Program:
        path = f"import sys; sys.path[:] = {path_before_pytest(config)!a}"
        code = f"{path}; from pytest_warden.features.watch.run import {function}; {function}()"
        return python_command(code), list(os.environ.items()), given.dir

    plugins = [f"-p{plugin}" for plugin in given.plugins or () if isinstance(plugin, str)]
    address, secret = terminal_sharing.offer([0, 1, 2])
    common_request = {
        # As bytes, because an argument need not be valid Unicode.
        "args": [os.fsencode(arg).hex() for arg in (*plugins, *given.args)],
        "terminal": (address, secret.hex()),
    }
    try:
        host = _native.Host(
            HostSettings(
                root_keeper=hosted.root_keeper(given.dir),
                run=program("run_cold"),
                zygote=program("run_warm") if settings.start != "spawn" else None,
                order=json.dumps(common_request),
                rootdir=config.rootpath,
                watch=chosen.watches,
                stay=chosen.watches or sys.stdout.isatty(),
                page_port=port,
                grace=settings.grace,
            )
        )
    except OSError as error:
        raise pytest.UsageError(
            f"cannot listen on 127.0.0.1:{port} ({error}): "
            "choose another port with --warden-ui-port"
        ) from None
    for name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK"):
        number = getattr(signal, name, None)
        # Under nohup a hang-up is meant to be ignored.
        if number and not (name == "SIGHUP" and signal.getsignal(number) == signal.SIG_IGN):
            signal.signal(number, lambda number, _: host.interrupt(number != signal.SIGINT))
    try:
        while (code := host.wait(_POLL_SECONDS)) is None:
            pass
    except OSError as error:
        raise pytest.UsageError(f"cannot watch and rerun the tests: {error}") from None
    sys.exit(code)
