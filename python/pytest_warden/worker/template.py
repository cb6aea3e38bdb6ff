"""Fingerprinting a worker, serving as the template, and preparing each fork of the template."""

from __future__ import annotations

import gc
import itertools
import os
import random
import sys
from typing import Any

import pytest

from pytest_warden import _native
from pytest_warden.pytest_api import session as session_api
from pytest_warden.runtime import files, single
from pytest_warden.runtime.code_origin import CodeOrigin
from pytest_warden.runtime.forking import generators


class Candidate:
    """A worker that may become the template. Create it before the project loads."""

    def __init__(self, link: _native.Link, rootdir: str) -> None:
        from pytest_warden.runtime.forking import effects, kernel

        self._link = link
        self._kernel = kernel.KernelState(link.folder)
        self.effects = effects.Effects(rootdir)
        self.generators: list[object] = []

    def send_fingerprint(self, session: pytest.Session) -> None:
        """Sends the digests of this worker's values, and the first obstacle to forking if any."""
        from pytest_warden.runtime.forking import values

        # Garbage may hold a descriptor open. Collecting now also saves the forks an early full
        # collection.
        gc.collect()
        config = session.config
        walk, self.generators = values.walk(session, self.effects.origin)
        has_own_temp = session_api.base_temp_is_used(config) and not single.is_single(config)
        used = ["tmp_path_factory is used while the suite loads"] if has_own_temp else []
        from_plugins = filter(None, [config.hook.pytest_warden_fork_obstacle(config=config)])
        # Each obstacle is paired with whether the project is certain to be its cause.
        obstacles = itertools.chain(
            ((text, True) for text in self.effects.find(config)),
            ((text, False) for text in itertools.chain(used, from_plugins, self._kernel.find())),
        )
        obstacle = next(obstacles, None)
        self._link.fingerprint(obstacle, walk, list(map(generators.state_digest, self.generators)))


def unseeded_by_guess(rootdir: str, random_state: tuple[Any, ...]) -> list[object]:
    """Guesses the unseeded generators, as ``--warden-start=fork`` has no second load to compare."""
    found = generators.of_libraries(CodeOrigin(rootdir))
    return found if generators.was_seeded_since(random_state) else [*found, generators.shared()]


def serve(link: _native.Link, unseeded: list[object]) -> _native.Link:
    """Serves as the template. Returns in each fork, with that fork's link."""
    sys.stdout.flush()
    sys.stderr.flush()
    opened = files.descriptors()
    copies = {std: [fd for fd in opened if fd > 2 and opened[fd] == opened[std]] for std in (1, 2)}
    # Forking replaces standard input, so what capture has put there is saved and restored.
    stdin = os.dup(0)
    state = random.getstate()
    number, name = link.number, link.name
    # After this collection, the young generations of a fork hold only the fork's own objects.
    gc.collect(1)

    link = link.serve_as_template()

    for std, targets in copies.items():
        files.redirect(std, targets)
    os.dup2(stdin, 0)
    os.close(stdin)
    # Python seeds its shared generator afresh in every fork.
    random.setstate(state)
    # The first fork replaces the template's worker, so it keeps the template's random state.
    if link.number != number:
        generators.reseed_for_worker(unseeded, name, link.name)
    return link
