"""How a feature declares its options. Every pytest run imports this module, so keep it light."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    import pytest


class Option(NamedTuple):
    """The flag ``--NAME``, and the ini key of the same name with underscores."""

    name: str
    # None for a switch.
    metavar: str | None
    help: str
    # Whether the flag turns --warden on. The ini key never does.
    implies_warden: bool = False
    # Whether another plugin may define it already, in which case that definition is used.
    is_shared: bool = False
    # Whether the flag's value is the list of all that were given.
    is_repeatable: bool = False

    @property
    def key(self) -> str:
        return self.name.replace("-", "_")


class Feature(NamedTuple):
    """A feature's declaration. Its ``plugin`` module is loaded when one of its options is given."""

    options: tuple[Option, ...] = ()
    # Each as in pytest's ``markers`` setting.
    markers: tuple[str, ...] = ()
    # Whether every --warden run loads it.
    is_always_on: bool = False
    # Whether its options have an effect without --warden too.
    works_without_warden: bool = False
    # Called when pytest ends with an exception, perhaps before it has parsed the options.
    on_failed_start: Callable[[pytest.Config], None] | None = None
