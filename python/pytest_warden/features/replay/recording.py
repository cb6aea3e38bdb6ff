"""In the controller: writing the run's record, and pointing a new failure to ``explain``."""

from __future__ import annotations

import contextlib
import json
import os
import shlex
import sys
import time
from pathlib import Path

import pytest

from pytest_warden import _native
from pytest_warden.config.values import Sources
from pytest_warden.controller.context import ControllerContext
from pytest_warden.features.replay import record
from pytest_warden.pytest_api import terminal
from pytest_warden.runtime import secrets
from pytest_warden.runtime.text import printable, shell_line


class Recording:
    """Has the engine's events gathered, and writes them when the run has ended."""

    def __init__(self, controller: ControllerContext) -> None:
        self._controller, self._config = controller, controller.config
        self._recorder = _native.RunRecorder(controller.engine)
        self._state_folder = controller.settings.history.parent
        self._given = Sources(self._config, self._config.option).own_path("record")
        now = time.time()
        stamp = f"{time.strftime('%Y%m%dT%H%M%S', time.gmtime(now))}.{int(now % 1 * 1000):03}Z"
        name = f"run-{stamp}-{os.urandom(2).hex()}.json"
        self._usual = self._state_folder / record.FOLDER / name
        self._header = self._ids = ""
        if self._given and self._given.is_file():
            # It would pass for this run's, if this one runs no test.
            with contextlib.suppress(OSError):
                self._given.unlink()

    def pytest_xdist_node_collection_finished(self, ids: list[str]) -> None:
        """Prepares the record while the controller has little else to do."""
        if not self._header:
            self._header, self._ids = json.dumps(self._describe()), record.stored_ids(ids)

    def _describe(self) -> record.Header:
        config, controller = self._config, self._controller
        root, folder = config.rootpath, config.invocation_params.dir
        plugins = [f"-p{name}" for name in controller.invocation.plugins]
        added = shlex.split(os.environ.get("PYTEST_ADDOPTS", ""))
        args = secrets.mask_arguments([*plugins, *added, *controller.invocation.args])
        is_drawn = controller.forks_controller and controller.invocation.is_seed_ours
        secret = _native.hash_secret() if is_drawn else None
        options = vars(config.option).items()
        return {
            "format": record.FORMAT,
            "version": record.VERSION,
            "rootdir": record.stored_ids([str(root)]),
            "folder": record.stored_ids([_relative(folder, root)]),
            "args": record.stored_ids(args).split("\0") if args else [],
            "imports_from_folder": controller.invocation.path[:1] in ([""], [str(folder)]),
            "is_single": controller.invocation.is_single,
            "hash_seed": None if is_drawn else controller.worker_environ.get("PYTHONHASHSEED"),
            "hash_secret": secret.hex() if secret else None,
            "seeds": {k: v for k, v in options if k.endswith("seed") and _is_random_seed(v)},
            "versions": record.versions(config),
        }

    @pytest.hookimpl(trylast=True)
    def pytest_terminal_summary(self, terminalreporter: terminal.Reporter) -> None:
        reports = (r for kind in ("failed", "error") for r in terminalreporter.stats.get(kind, ()))
        failed = list(dict.fromkeys(report.nodeid for report in reports))
        encoded = [nodeid.encode("utf-8", "surrogatepass") for nodeid in failed]
        have_passed = (
            _native.have_passed(self._controller.settings.history, encoded) if failed else []
        )
        new = [nodeid for nodeid, has_passed in zip(failed, have_passed, strict=True) if has_passed]
        if not new:
            return
        command = ["pytest-warden", "explain", record.stored_ids(new[:1])]
        here, usual = self._config.invocation_params.dir, self._config.rootpath / ".pytest_warden"
        if self._given or self._state_folder != usual or not here.is_relative_to(usual.parent):
            command.append(f"--record={_relative(self._given or self._usual, here)}")
        which = "this test has" if len(failed) == 1 else f"{len(new)} of the failed tests have"
        text = f"warden: {which} passed before. To find the cause: {shell_line(command)}"
        terminalreporter.write_line(printable(text))

    def pytest_warden_exiting(self) -> None:
        if not self._header:
            return
        # If this fails, a warning about the history has already said why.
        with contextlib.suppress(OSError):
            _native.create_state_folder(self._state_folder)
            self._recorder.write(self._usual, self._header, self._ids, True)
        try:
            if self._given:
                self._recorder.write(self._given, self._header, self._ids, False)
        except OSError as error:
            print(f"warden: warning: cannot write {self._given}: {error}", file=sys.stderr)


def _relative(path: Path, folder: Path) -> str:
    """Absolute for a path on another of Windows' drives."""
    return Path(os.path.relpath(path, folder) if path.drive == folder.drive else path).as_posix()


def _is_random_seed(value: object) -> bool:
    """Another text may be a secret, such as a wallet's seed. pytest-random-order has the prefix."""
    return type(value) in (int, str) and str(value).removeprefix("default:").lstrip("-").isdigit()
