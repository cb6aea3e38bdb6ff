"""Reading ``catalog.toml``, which lists the suites."""

from __future__ import annotations

import dataclasses
from pathlib import Path

import tomllib

_FOLDER = Path(__file__).parent


@dataclasses.dataclass(frozen=True)
class Suite:
    """One table of the catalog. ``docs/corpus.md`` explains the keys."""

    name: str
    version: str
    kind: str
    needs: list[str] = dataclasses.field(default_factory=list)
    args: list[str] = dataclasses.field(default_factory=list)
    env: dict[str, str] = dataclasses.field(default_factory=dict)
    package: str | None = None
    remove: list[str] = dataclasses.field(default_factory=list)
    deselect: dict[str, str] = dataclasses.field(default_factory=dict)
    serial: str | None = None
    ci: bool = False
    profiled: bool = False

    @property
    def pin(self) -> str:
        return f"{self.name}=={self.version}"

    @property
    def lock(self) -> Path:
        return _FOLDER / "locks" / f"{self.name}.txt"

    @property
    def pytest_args(self) -> list[str]:
        return [*self.args, *(f"--deselect={test}" for test in self.deselect)]


def load() -> dict[str, Suite]:
    tables = tomllib.loads((_FOLDER / "catalog.toml").read_text(encoding="utf-8"))
    return {name: Suite(name, **table) for name, table in tables.items()}
