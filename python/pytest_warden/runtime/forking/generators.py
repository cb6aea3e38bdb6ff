"""Reseeding random generators, so that an unseeded one gives each fork different numbers."""

from __future__ import annotations

import _random
import random
import sys
import zlib
from collections.abc import Iterable
from typing import Any

from pytest_warden.runtime.code_origin import CodeOrigin

# Python's generator renews its state after this many bits.
_BLOCK_BITS = 624 * 32
_MOST_BLOCKS = 2000


def kinds() -> tuple[type, ...]:
    """The base types of the generators that are recognised."""
    numpy: Any = sys.modules.get("numpy.random")
    return (_random.Random, numpy.BitGenerator) if numpy else (_random.Random,)


def state_digest(generator: Any) -> int:
    if isinstance(generator, _random.Random):
        return hash(_random.Random.getstate(generator)) & sys.maxsize
    return zlib.crc32(repr(generator.state).encode())


def reseed(generators: Iterable[Any]) -> None:
    for generator in generators:
        if isinstance(generator, _random.Random):
            _random.Random.seed(generator, None)
        else:
            generator.__init__()


def reseed_for_worker(generators: list[Any], template: str, name: str) -> None:
    """Reseeds the generators in a fork.

    A generator that was seeded with the template's name or number gets this worker's instead.
    """
    seeds = ((template, name), (int(template[2:]), int(name[2:])))
    own_seeds = {state_digest(random.Random(old)): new for old, new in seeds}
    for generator in generators:
        if (seed := own_seeds.get(state_digest(generator))) is None:
            reseed([generator])
        else:
            generator.seed(seed)


def shared() -> random.Random:
    """The generator behind ``random.random()``."""
    generator: random.Random = random.random.__self__  # type: ignore[attr-defined]
    return generator


def of_libraries(origin: CodeOrigin) -> list[object]:
    """The generators that libraries made at import, for a fork without a fingerprint."""
    modules = [module for module in list(sys.modules.values()) if isinstance(module, type(sys))]
    found: list[object] = [
        value
        for module in modules
        if origin.module_kind(module) == "library"
        for value in list(object.__getattribute__(module, "__dict__").values())
        if type(value) is random.Random and value is not shared()
    ]
    numpy: Any = sys.modules.get("numpy.random")
    own = numpy and numpy.mtrand._rand._bit_generator
    # numpy.random.seed() drops the sequence that the generator was first seeded from.
    return [*found, own] if getattr(own, "_seed_seq", None) is not None else found


def was_seeded_since(earlier: tuple[Any, ...]) -> bool:
    """Whether ``random`` was seeded after it had the ``earlier`` state.

    It was if drawing numbers from that state does not lead to the present one.
    """
    copy = random.Random()
    words = random.getstate()[1][:-1]
    copy.setstate(earlier)
    for _ in range(_MOST_BLOCKS):
        if copy.getstate()[1][:-1] == words:
            return False
        copy.getrandbits(_BLOCK_BITS)
    return True
