"""A node's process: it unpacks the project, and runs a pool in that copy."""

from __future__ import annotations

import os
import re
import shutil
import sys
import tempfile
from pathlib import Path

from pytest_warden import _native
from pytest_warden.config import settings
from pytest_warden.features.cluster import bundle
from pytest_warden.protocol import codec
from pytest_warden.protocol.engine import EngineLaunch
from pytest_warden.protocol.inputs import Invocation
from pytest_warden.runtime import hosted, log
from pytest_warden.runtime.programs import worker_command


def _read(size: int) -> bytes:
    """Unbuffered, because what follows is for the engine."""
    data = bytearray()
    while len(data) < size and (more := os.read(0, size - len(data))):
        data += more
    return bytes(data)


def _serve(home: Path, threads: int, timeout: float) -> None:
    project, folder = home / "project", home / "run"
    given = bundle.unpack(_read(int.from_bytes(_read(4), "little")), project)
    root = given.rootdir

    def moved(text: str) -> str:
        """Only where the whole rootdir begins a path: /app is not in /app-data or tests/app."""
        whole = rf"(^-\w|^|[^\w./\\-]){re.escape(root)}(?![\w.-])"
        return re.sub(whole, lambda found: f"{found[1]}{project}", text)

    def own(paths: list[str]) -> list[str]:
        """An editable install, say, leads to the node's copy. Other entries are not the node's."""
        inside = [moved(path) for path in paths if not path or Path(path).is_relative_to(root)]
        return [path for path in inside if not path or os.path.exists(path)]

    workers = max(1, settings.count_workers(given.workers or str(threads)))
    workers = min(workers, int(given.most_workers or workers))
    paths = [(str(project), root), (str(folder), given.run_folder)]
    sent = codec.decode_as(Invocation, given.invocation)
    invocation = sent._replace(
        args=[f"--rootdir={project}", *map(moved, sent.args)],
        path=[*own(sent.path), *sys.path[1:]],
        rootdir=str(project),
        main=None,
        identity={**sent.identity, "PYTEST_XDIST_WORKER_COUNT": str(workers)},
        node=(paths, str(home / "temp"), workers),
    )
    # The controller's log is on another machine.
    given.environ.pop(log.VARIABLE, None)
    theirs = own(given.environ.pop("PYTHONPATH", os.devnull).split(os.pathsep))
    environ = {**os.environ, **{n: moved(v) for n, v in given.environ.items()}}
    if theirs:
        environ["PYTHONPATH"] = os.pathsep.join([*theirs, *filter(None, [os.getenv("PYTHONPATH")])])
    folder.mkdir()
    (home / "temp").mkdir()
    invocation.write(folder)
    environ |= invocation.identity
    launch = EngineLaunch(
        start=given.start if sys.platform == "linux" else "spawn",
        is_single=False,
        expected_units=1,
        first_workers=1,
        worker=(worker_command(folder), list(environ.items()), project / given.folder),
        root_keeper=hosted.root_keeper(home),
        folder=folder,
        home=home,
        collect_timeout=given.collect_timeout,
        age=0.0,
    )
    log.start()
    _native.serve_as_node(launch, workers, timeout, paths)


if __name__ == "__main__":
    made = Path(tempfile.mkdtemp(prefix="pytest-warden-", dir=sys.argv[1])).resolve()
    try:
        _serve(made, int(sys.argv[2]), float(sys.argv[3]))
    finally:
        shutil.rmtree(made, ignore_errors=True)
    # A thread may be stuck in a write to a frozen task.
    os._exit(0)
