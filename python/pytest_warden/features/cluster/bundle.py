"""What a node needs in order to start: the project, and how pytest was invoked in it."""

from __future__ import annotations

import io
import os
import shutil
import subprocess
import tarfile
from pathlib import Path
from typing import NamedTuple

import pytest

from pytest_warden import _native
from pytest_warden.controller.context import ControllerContext
from pytest_warden.features.cluster.settings import Cluster
from pytest_warden.protocol import codec
from pytest_warden.protocol.codec import message

_MAX_BYTES = 512 << 20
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

    # The project's files, as a tar archive.
    archive: bytes
    rootdir: str
    # The working folder, relative to the rootdir.
    folder: str
    run_folder: str
    # An encoded Invocation.
    invocation: bytes
    environ: dict[str, str]
    start: str
    # -n and --maxprocesses as the user gave them, for each node to work out.
    workers: str | None
    max_workers: str | int | None
    collect_timeout: float | None


def pack(controller: ControllerContext, cluster: Cluster) -> bytes:
    config = controller.config
    root, folder = config.rootpath, config.invocation_params.dir
    if not folder.is_relative_to(root):
        raise pytest.UsageError(f"--warden-cluster sends the rootdir, so run pytest inside {root}")
    bundle = Bundle(
        archive=_archive(root, _files(config)),
        rootdir=str(root),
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


def _files(config: pytest.Config) -> list[Path]:
    root = config.rootpath
    files, fit = _native.project_files(root, _MAX_BYTES)
    if not fit:
        raise pytest.UsageError(
            f"--warden-cluster sends up to {_MAX_BYTES >> 20} MiB, and the project passes that at "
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
            # A link within the project stays a link. Any other link would dangle on a node.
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


def unpack(packed: bytes, project: Path) -> Bundle:
    bundle = codec.decode_as(Bundle, packed)
    os.makedirs(project)
    with tarfile.open(fileobj=io.BytesIO(bundle.archive)) as tar:
        # Python before 3.10.12 and 3.11.4 has no filters, and ignores the attribute.
        tar.extraction_filter = getattr(tarfile, "data_filter", None)
        tar.extractall(project)
    return bundle._replace(archive=b"")
