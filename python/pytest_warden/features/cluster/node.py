"""A node's process: it unpacks the project, and runs a pool in that copy."""

from __future__ import annotations

import os
import re
import shutil
import sys
import zlib
from pathlib import Path

from pytest_warden import _native
from pytest_warden.config import settings
from pytest_warden.features.cluster import lookups
from pytest_warden.features.cluster.bundle import Bundle
from pytest_warden.protocol import codec
from pytest_warden.protocol.engine import EngineLaunch
from pytest_warden.protocol.inputs import Invocation
from pytest_warden.runtime import hosted, log, private
from pytest_warden.runtime.programs import worker_command


def _read(size: int) -> bytes:
    """Unbuffered, because the engine reads the rest of standard input."""
    data = bytearray()
    while len(data) < size and (more := os.read(0, size - len(data))):
        data += more
    return bytes(data)


def _serve(home: Path, threads: int, timeout: float) -> None:
    received = codec.decode_as(Bundle, _read(int.from_bytes(_read(4), "little")))
    folder = home / "run"
    # The copy is as deep as the original, so that a path with .. has a known counterpart.
    mirror = lookups.mirror_of(folder)
    project = mirror.joinpath(*received.root_parts)
    copy = _native.ProjectCopy(zlib.decompress(received.archive), project)
    received = received._replace(archive=b"")
    temp = project / received.base_temp if received.base_temp else home / "temp"
    root = received.rootdir

    def relocate(text: str) -> str:
        """Replaces the rootdir where it begins a path: /app, but not /app-data or tests/app."""
        whole = rf"(^-\w|^|[^\w./\\-]){re.escape(root)}(?![\w.-])"
        return re.sub(whole, lambda found: f"{found[1]}{project}", text)

    def relocate_all(paths: list[str]) -> list[str]:
        """Keeps the entries inside the project, such as an editable install's. The others are
        paths on the controller's machine.
        """
        inside = [relocate(path) for path in paths if not path or Path(path).is_relative_to(root)]
        return [path for path in inside if not path or os.path.exists(path)]

    workers = max(1, settings.count_workers(received.workers or str(threads)))
    workers = min(workers, int(received.max_workers or workers))
    paths = [(str(project), root), (str(folder), received.run_folder), (str(mirror), "")]
    sent = codec.decode_as(Invocation, received.invocation)
    invocation = sent._replace(
        args=[f"--rootdir={project}", *map(relocate, sent.args)],
        path=[*relocate_all(sent.path), *sys.path[1:]],
        rootdir=str(project),
        main=None,
        identity={**sent.identity, "PYTEST_XDIST_WORKER_COUNT": str(workers)},
        node=(paths, str(temp), workers),
    )
    # The controller's log is on another machine.
    received.environ.pop(log.VARIABLE, None)
    python_path = relocate_all(received.environ.pop("PYTHONPATH", os.devnull).split(os.pathsep))
    environ = {**os.environ, **{n: relocate(v) for n, v in received.environ.items()}}
    if python_path:
        environ["PYTHONPATH"] = os.pathsep.join(
            [*python_path, *filter(None, [os.getenv("PYTHONPATH")])]
        )
    folder.mkdir(0o700)
    (folder / lookups.LOG_FILE).touch(0o600)
    temp.mkdir(0o700, parents=True, exist_ok=True)
    invocation.write(folder)
    environ |= invocation.identity
    launch = EngineLaunch(
        start=received.start if sys.platform == "linux" else "spawn",
        is_single=False,
        expected_units=1,
        first_workers=1,
        worker=(worker_command(folder), list(environ.items()), project / received.folder),
        root_keeper=hosted.root_keeper(home),
        folder=folder,
        home=home,
        collect_timeout=received.collect_timeout,
        age=0.0,
    )
    log.start()
    copy.serve_as_node(launch, workers, timeout, paths, folder / lookups.LOG_FILE)


if __name__ == "__main__":
    node_home = private.new_temp_folder(sys.argv[1]).resolve()
    try:
        _serve(node_home, int(sys.argv[2]), float(sys.argv[3]))
    finally:
        shutil.rmtree(node_home, ignore_errors=True)
    # A thread may be stuck in a write to a frozen task.
    os._exit(0)
