"""What a node needs in order to start: the project, and how pytest was invoked in it."""

from __future__ import annotations

import importlib.metadata
import os
import pkgutil
import re
import shutil
import subprocess
import zlib
from pathlib import Path
from typing import NamedTuple

import pytest

from pytest_warden import _native
from pytest_warden.controller.context import ControllerContext
from pytest_warden.features.cluster.settings import Cluster
from pytest_warden.protocol import codec
from pytest_warden.protocol.codec import message

# Tools make these, git usually ignores them, and an ordinary run reads them. They hold no secrets.
_INCLUDED = ("*.egg-info/", "*.dist-info/", "_version.py", ".hypothesis/", ".gitignore")
# Each node fills Hypothesis's caches in its own way. Its examples do come back.
_UNRETURNED = tuple(f"**/.hypothesis/{name}/" for name in ("constants", "unicode_data", "tmp"))
# The rest of the environment is the node's own, so that no secret is sent by accident.
_VARIABLES = (
    "PYTEST_",
    "PYTHONHASHSEED",
    "PYTHONWARNINGS",
    "PYTHONPATH",
    "COVERAGE_CORE",
    "COLUMNS",
)


@message("cluster bundle")
class Bundle(NamedTuple):
    """What the controller sends to each node."""

    # The project's files, compressed.
    archive: bytes
    rootdir: str
    # The rootdir's parts, without the drive or the root of the file system.
    root_parts: list[str]
    # The working folder, relative to the rootdir.
    folder: str
    run_folder: str
    # --basetemp, relative to the rootdir, if that is where it lies.
    base_temp: str | None
    # An encoded Invocation.
    invocation: bytes
    environ: dict[str, str]
    start: str
    # -n and --maxprocesses as the user gave them, for each node to work out.
    workers: str | None
    max_workers: str | int | None
    collect_timeout: float | None


def pack(
    controller: ControllerContext, cluster: Cluster, hub: _native.HubConnection, own: list[str]
) -> bytes:
    """``own`` are the answers to ``pytest_warden_on_cluster``."""
    config = controller.config
    root, folder = config.rootpath, config.invocation_params.dir
    if not folder.is_relative_to(root):
        raise pytest.UsageError(f"--warden-cluster sends the rootdir, so run pytest inside {root}")
    temp = Path(os.path.normpath(folder / (config.getoption("basetemp", None) or root)))
    bundle = Bundle(
        archive=_archive(controller, cluster, hub, own),
        rootdir=str(root),
        root_parts=list(root.parts[1:]),
        base_temp=temp.relative_to(root).as_posix() if root in temp.parents else None,
        folder=folder.relative_to(root).as_posix(),
        run_folder=str(controller.run_folder),
        invocation=codec.encode_whole(controller.invocation),
        environ={n: v for n, v in controller.worker_environ.items() if n.startswith(_VARIABLES)},
        start=controller.settings.start,
        workers=cluster.workers,
        max_workers=config.known_args_namespace.maxprocesses,
        collect_timeout=controller.settings.deadlines.collect_timeout,
    )
    return codec.encode_whole(bundle)


def _archive(
    controller: ControllerContext, cluster: Cluster, hub: _native.HubConnection, own: list[str]
) -> bytes:
    config = controller.config
    root = config.rootpath
    include, also_sent = [*_INCLUDED, *cluster.include], _tracked_but_ignored(root)
    unreturned = [*_UNRETURNED]
    exclude = [pattern + end for pattern in _patterns(root, own) for end in ("", ".*")]
    exclude += cluster.exclude
    # pytest's cache serves --lf and --ff.
    if config.pluginmanager.has_plugin("cacheprovider"):
        cache = Path(os.path.normpath(root / config.getini("cache_dir")))
        if cache.is_relative_to(root):
            also_sent += [path.relative_to(root) for path in (cache / "v").rglob("*")]
            unreturned += _patterns(root, [str(cache / "v")])
    modules = {module.name for module in pkgutil.iter_modules(controller.invocation.path)}
    modules.update(importlib.metadata.packages_distributions())
    try:
        archive = hub.pack(root, include, exclude, unreturned, also_sent, modules)
    except ValueError as error:
        raise pytest.UsageError(f"--warden-cluster: {error}") from None
    return zlib.compress(archive, 1)


def _patterns(root: Path, paths: list[str]) -> list[str]:
    """A pattern that matches nothing else, for each path that is below the rootdir."""
    inside = [Path(path).relative_to(root) for path in paths if Path(path).is_relative_to(root)]
    return ["/" + re.sub(r"[][*?{}\\ ]", r"\\\g<0>", path.as_posix()) for path in inside]


def _tracked_but_ignored(root: Path) -> list[Path]:
    """git ignores no file that it tracks."""
    if not shutil.which("git"):
        return []
    command = ["git", "ls-files", "-z", "--cached", "--ignored", "--exclude-standard"]
    listed = subprocess.run(command, cwd=root, capture_output=True, check=False).stdout
    return [Path(os.fsdecode(name)) for name in listed.split(b"\0") if name]
