"""The slots that the running test holds, for the ``warden_slots`` fixture."""

from __future__ import annotations

import pytest

from pytest_warden.features.resources import declarations

HELD = pytest.StashKey[dict[str, tuple[int, ...]]]()


def slots_of(item: pytest.Item) -> dict[str, tuple[int, ...]]:
    """Without ``--warden`` no other test runs, so a test holds the first slots."""
    if HELD in item.stash:
        return dict(item.stash[HELD])
    return {name: tuple(range(amount)) for name, amount in declarations.amounts(item).items()}
