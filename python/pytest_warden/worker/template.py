"""Giving a fingerprint of this worker, serving as the template, and making each fork its own."""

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
    """A worker that may be asked for a fingerprint. It is made before the project loads."""

    def __init__(self, link: _native.Link, rootdir: str) -> None:
        from pytest_warden.runtime.forking import effects, kernel

        self._link = link
        self._kernel = kernel.KernelState(link.folder)
        self.effects = effects.Effects(rootdir)
        self.generators: list[Any] = []

    def send_fingerprint(self, session: pytest.Session) -> None:
        from pytest_warden.runtime.forking import values

        # Garbage may hold a descriptor open. This also spares the forks an early full collection.
        gc.collect()
        config = session.config
        walk, self.generators = values.walk(session, self.effects.origin)
        has_own_temp = session_api.base_temp_is_used(config) and not single.is_single(config)
        used = ["tmp_path_factory is used while the suite loads"] * has_own_temp
        told = filter(None, [config.hook.pytest_warden_fork_obstacle(config=config)])
        # With each goes whether it is sure to be the project's doing.
        obstacles = itertools.chain(
            ((text, True) for text in self.effects.find(config)),
            ((text, False) for text in itertools.chain(used, told, self._kernel.find())),
        )
        obstacle = next(obstacles, None)
        self._link.fingerprint(obstacle, walk, list(map(generators.state_digest, self.generators)))


def unseeded_by_guess(rootdir: str, random_state: tuple[Any, ...]) -> list[Any]:
    """For ``--warden-start=fork``, which has no second load to compare with."""
    found = generators.of_libraries(CodeOrigin(rootdir))
    return found if generators.was_seeded_since(random_state) else [*found, generators.shared()]


def serve(link: _native.Link, unseeded: list[Any]) -> _native.Link:
    """Returns in each fork, with the link that is its own."""
    sys.stdout.flush()
    sys.stderr.flush()
    opened = files.descriptors()
    copies = {std: [fd for fd in opened if fd > 2 and opened[fd] == opened[std]] for std in (1, 2)}
    # A fork is given standard input anew, over what capture has put there.
    stdin = os.dup(0)
    state, number, name = random.getstate(), link.number, link.name
    # Then the young generations of each fork hold only what it has made itself.
    gc.collect(1)

    link = link.serve_as_template()

    for std, targets in copies.items():
        files.redirect(std, targets)
    os.dup2(stdin, 0)
    os.close(stdin)
    # Python seeds its shared generator afresh in every fork.
    random.setstate(state)
    # The first fork is the template's own worker, and draws what that would have drawn.
    if link.number != number:
        generators.reseed_for_worker(unseeded, name, link.name)
    return link
