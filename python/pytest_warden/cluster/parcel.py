"""What a node needs in order to start: the project, and how pytest was invoked in it."""

from __future__ import annotations

import io
import os
import shutil
import subprocess
import tarfile
from pathlib import Path
from typing import Any

import pytest

from pytest_warden import _native, wire
from pytest_warden.controller.launch import Launch
from pytest_warden.settings import Settings

_MOST_BYTES = 512 << 20
# The rest of the environment is the node's own, so that no secret travels unasked.
_VARIABLES = (
    "PYTEST_",
    "PYTHONHASHSEED",
    "PYTHONWARNINGS",
    "PYTHONPATH",
    "COVERAGE_CORE",
    "COLUMNS",
)


def pack(config: pytest.Config, launch: Launch, settings: Settings) -> bytes:
    root, folder = config.rootpath, config.invocation_params.dir
    if not folder.is_relative_to(root):
        raise pytest.UsageError(f"--warden-cluster sends the rootdir, so run pytest inside {root}")
    assert settings.cluster
    environ = {n: v for n, v in launch.worker_environ.items() if n.startswith(_VARIABLES)}
    return wire.pack(
        {
            "archive": _archive(root, _files(config)),
            "root": str(root),
            "folder": folder.relative_to(root).as_posix(),
            "run_folder": str(launch.folder),
            "invocation": launch.invocation,
            "environ": environ,
            "start": settings.start,
            "workers": settings.cluster.workers,
            "most_workers": config.known_args_namespace.maxprocesses,
            "collect_timeout": settings.collect_timeout,
        }
    )


def _files(config: pytest.Config) -> list[Path]:
    root = config.rootpath
    files, fit = _native.project_files(root, _MOST_BYTES)
    if not fit:
        raise pytest.UsageError(
            f"--warden-cluster sends up to {_MOST_BYTES >> 20} MiB, and the project passes that at "
            f"{files[-1]}. List what the tests do not need in .gitignore"
        )
    # git ignores no file that it tracks.
    if shutil.which("git"):
        command = ["git", "ls-files", "-z", "--cached", "--ignored", "--exclude-standard"]
        listed = subprocess.run(command, cwd=root, capture_output=True, check=False).stdout
        files += [root / os.fsdecode(name) for name in listed.split(b"\0") if name]
    # For --lf and --ff.
    if config.pluginmanager.has_plugin("cacheprovider"):
        cache = root / config.getini("cache_dir") / "v"
        files += cache.rglob("*") if cache.resolve().is_relative_to(root) else ()
    return list(dict.fromkeys(files))


def _archive(root: Path, files: list[Path]) -> bytes:
    archive, real_root, links = io.BytesIO(), root.resolve(), set[Path]()
    with tarfile.open(fileobj=archive, mode="w:gz", compresslevel=1, dereference=True) as tar:
        for path in (path for path in files if links.isdisjoint(path.parents)):
            name = path.relative_to(root).as_posix()
            # A link within the project stays one. Any other would lead nowhere on a node.
            if path.is_symlink() and path.resolve().is_relative_to(real_root):
                link = tarfile.TarInfo(name)
                link.type = tarfile.SYMTYPE
                link.linkname = os.path.relpath(path.resolve(), path.parent.resolve())
                tar.addfile(link)
                links.add(path)
            elif path.is_file() or path.is_dir():
                try:
                    tar.add(path, name, recursive=False)
                except OSError as error:
                    text = f"--warden-cluster cannot send {path}: {error.strerror}"
                    raise pytest.UsageError(text) from None
    return archive.getvalue()


def unpack(parcel: bytes, project: Path) -> dict[str, Any]:
    given: dict[str, Any] = wire.unpack(parcel)
    os.makedirs(project)
    with tarfile.open(fileobj=io.BytesIO(given.pop("archive"))) as tar:
        # Python before 3.10.12 and 3.11.4 has no filters, and does not mind the attribute.
        tar.extraction_filter = getattr(tarfile, "data_filter", None)
        tar.extractall(project)
    return given
