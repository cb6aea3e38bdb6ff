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
from pytest_warden.controller import program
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
    command: Program
    # The part of each run's request that never changes, as JSON.
    base_request: str
    rootdir: Path
    cache_dir: Path
    watch: bool
    allows_reruns: bool
    page_port: int | None
    grace: float


def _run_code(config: pytest.Config) -> str:
    """The program of a run. Its Python builds ``sys.path`` afresh, to see what is installed now."""
    path = path_before_pytest(config)
    if not program.is_pytest_itself(config):
        # A launcher may have changed any entry.
        setup = f"sys.path[:] = dict.fromkeys({path!a} + [entry for entry in sys.path if entry])"
    elif sys.flags.isolated or getattr(sys.flags, "safe_path", False):
        setup = "pass"
    else:
        setup = f"sys.path[0] = {path[0]!a}"
    return f"import sys; {setup}; from pytest_warden.features.watch.run import main; main()"


def _cache_dir(config: pytest.Config) -> str:
    has_cache = config.pluginmanager.has_plugin("cacheprovider")
    name = config.getini("cache_dir") if has_cache else ".pytest_cache"
    return os.path.expandvars(os.path.expanduser(name))


def serve(config: pytest.Config, settings: Settings, chosen: WatchSettings) -> NoReturn:
    streams.fill_closed_descriptors()
    given, port = config.invocation_params, chosen.page_port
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
                run=(python_command(_run_code(config)), list(os.environ.items()), given.dir),
                command=hosted.command_program(given.dir),
                base_request=json.dumps(common_request),
                rootdir=config.rootpath,
                cache_dir=config.rootpath / _cache_dir(config),
                watch=chosen.watches,
                allows_reruns=chosen.watches or sys.stdout.isatty(),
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
