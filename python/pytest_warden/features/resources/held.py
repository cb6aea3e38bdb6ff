"""The slots that the running test holds, for the ``warden_slots`` fixture."""

from __future__ import annotations

import pytest

from pytest_warden.config import marks
from pytest_warden.features.resources import capacities, declarations

HELD = pytest.StashKey[dict[str, tuple[int, ...]]]()


def slots_of(item: pytest.Item) -> dict[str, tuple[int, ...]]:
    """Without ``--warden`` no other test runs, so a test holds the first slots."""
    if HELD in item.stash:
        return dict(item.stash[HELD])
    locked = {name: capacities.read(item.config).get(name, 1) for name in marks.read(item).locks}
    amounts = declarations.amounts(item) | locked
    return {name: tuple(range(amount)) for name, amount in amounts.items()}
