"""Serving as the template, and making each fork of it a worker of its own."""

from __future__ import annotations

import gc
import random
import sys
from typing import Any

from pytest_warden import _native
from pytest_warden.worker import evidence, leftovers


class Seeding:
    """Notices whether the project seeds ``random`` while it loads."""

    def __init__(self) -> None:
        self.is_seeded = False
        self._seed, random.seed = random.seed, self.seed

    def seed(self, a: Any = None, version: int = 2) -> None:
        self.is_seeded = a is not None
        self._seed(a, version)

    def end(self) -> None:
        if random.seed == self.seed:
            random.seed = self._seed


def serve(link: _native.Link, seeding: Seeding) -> _native.Link:
    """Returns in each fork, with the link that is its own."""
    sys.stdout.flush()
    sys.stderr.flush()
    files = evidence.descriptors()
    copies = {std: [fd for fd in files if fd > 2 and files[fd] == files[std]] for std in (1, 2)}
    state = random.getstate()
    # A collector that walks these objects would copy every page that they are on.
    gc.freeze()

    link = link.serve_as_template()

    for std, targets in copies.items():
        evidence.redirect(std, targets)
    # Python reseeds in a fork and numpy does not. A separately started worker does the opposite.
    if seeding.is_seeded:
        random.setstate(state)
    if leftovers.numpy_random():
        sys.modules["numpy.random"].seed()
    return link
