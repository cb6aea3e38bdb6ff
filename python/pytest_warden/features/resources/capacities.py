"""The resources that the user has declared."""

from __future__ import annotations

import re

import pytest

from pytest_warden.config.values import Sources, first, integer

MAX_CAPACITY = 10_000
# The report has these names for what every machine has.
_TAKEN = ("cores", "memory")


def _capacities(text: str) -> dict[str, int]:
    found = {}
    # The quotes and brackets are those of a list in a TOML file.
    for entry in re.findall(r"""[^\s,'"\[\]]+""", re.sub(r"\s*=\s*", "=", text)):
        name, capacity = entry.split("=")
        if not name or not name.isprintable() or name in _TAKEN:
            raise ValueError(text)
        found[name] = integer(1, MAX_CAPACITY)(capacity)
    return found


_KIND = (
    f"NAME=CAPACITY, such as gpu=4, with a capacity from 1 to {MAX_CAPACITY} "
    f"and a name other than {' or '.join(_TAKEN)}",
    _capacities,
)


def read(config: pytest.Config) -> dict[str, int]:
    """Each resource's capacity. A flag overrides the ini key for its own name alone."""
    (flag, values), ini = Sources(config, config.option).own("resource")
    given = [(flag, value) for value in values] if isinstance(values, list) else []
    return {k: v for source in (ini, *given) for k, v in (first(_KIND, source) or {}).items()}
