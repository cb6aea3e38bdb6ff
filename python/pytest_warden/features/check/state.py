"""Keeping a run away from the user's cache, history and JUnit file. Each run works on copies."""

from __future__ import annotations

import contextlib
import os
import shutil
from pathlib import Path

import pytest

from pytest_warden.config.values import Sources
from pytest_warden.features.check.request import Request
from pytest_warden.pytest_api import parser

_CACHE = "cache"
_HISTORY = "history.sqlite3"


def copy(config: pytest.Config, request: Request, folder: Path) -> None:
    """Copies the cache and history, so that ``--lf`` and the scheduler decide as usual."""
    if request.shared_state:
        return
    known = config.known_args_namespace
    if config.pluginmanager.has_plugin("cacheprovider") and not known.cacheclear:
        cache = config.rootpath / os.path.expandvars(os.path.expanduser(config.getini("cache_dir")))
        with contextlib.suppress(OSError):
            shutil.copytree(cache / "v", folder / _CACHE / "v")
        # The folders of cache.mkdir() hold downloads, which can be too large to copy.
        with contextlib.suppress(OSError):
            if (cache / "d").is_dir():
                (folder / _CACHE).mkdir(exist_ok=True)
                (folder / _CACHE / "d").symlink_to(cache / "d", target_is_directory=True)
    if request.supervised:
        default = config.rootpath / ".pytest_warden" / _HISTORY
        history = Sources(config, known).own_path("history-db") or default
        for suffix in ("", "-wal"):
            with contextlib.suppress(OSError):
                shutil.copyfile(f"{history}{suffix}", folder / f"{_HISTORY}{suffix}")


def redirect(config: pytest.Config, request: Request, folder: Path) -> list[str]:
    """Point the cache at its copy, and return the arguments that do so for the other files."""
    state = Path(request.shared_state or folder)
    parser.set_ini(config, "cache_dir", str(state / _CACHE))
    args = [f"--warden-history-db={state / _HISTORY}"]
    if getattr(config.known_args_namespace, "xmlpath", None):
        args.append(f"--junitxml={folder / 'junit.xml'}")
    return args
