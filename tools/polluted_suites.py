"""Generating suites in which known tests leak state, and one later test then fails."""

from __future__ import annotations

import dataclasses
import random
import shutil
from pathlib import Path

# For each kind of leak: a statement that makes it, and an expression that is true without it.
KINDS = {
    "global": ("shop.SETTINGS['{name}'] = 'changed'", "shop.SETTINGS['{name}'] == 'usual'"),
    "variable": ("os.environ['SHOP_{name}'] = 'changed'", "'SHOP_{name}' not in os.environ"),
    "working folder": ("os.chdir(tmp_path)", "os.path.exists('shop.py')"),
    "attribute": ("shop.Service.{name} = lambda self: 'changed'", "shop.Service().{name}() == 1"),
    "logger": (
        "logging.getLogger('shop.{name}').setLevel(logging.CRITICAL)",
        "logging.getLogger('shop.{name}').isEnabledFor(logging.ERROR)",
    ),
    "file": ("(shop.DATA / '{name}').write_text('changed')", "not (shop.DATA / '{name}').exists()"),
}
# Polluters and innocent tests draw on the same names, so that a name does not give a test away.
_NAMES = [f"item{number:02}" for number in range(40)]
_SHARE_THAT_CHANGES_STATE = 1 / 3


@dataclasses.dataclass(frozen=True)
class Leak:
    """One piece of state that a test changes and does not put back."""

    kind: str
    name: str

    @property
    def statement(self) -> str:
        return KINDS[self.kind][0].format(name=self.name)

    @property
    def is_absent(self) -> str:
        return KINDS[self.kind][1].format(name=self.name)

    def matches(self, cause: dict[str, str]) -> bool:
        """Whether one of the ``causes`` in explain's JSON is this leak."""
        is_named = self.kind == "working folder" or self.name in cause["name"]
        return cause["kind"] == self.kind and is_named


@dataclasses.dataclass(frozen=True)
class PollutedSuite:
    """A written suite. Its victim fails only after all of the polluters."""

    folder: Path
    victim: str
    polluters: dict[str, Leak]

    def remove_leaked_files(self) -> None:
        for file in (self.folder / "data").iterdir():
            file.unlink()


def write_tests(folder: Path, bodies: list[str], per_file: int, header: str = "") -> list[str]:
    """Replace the folder with a project that has one test for each body. Returns the node ids."""
    shutil.rmtree(folder, ignore_errors=True)
    (folder / "tests").mkdir(parents=True)
    (folder / "pytest.ini").write_text("[pytest]\npythonpath = .\n")
    nodeids = []
    for start in range(0, len(bodies), per_file):
        path, source = f"tests/test_{start:05}.py", header
        for number, body in enumerate(bodies[start : start + per_file], start):
            fixtures = "tmp_path" if "tmp_path" in body else ""
            source += f"\n\ndef test_{number:05}({fixtures}):\n    {body}\n"
            nodeids.append(f"{path}::test_{number:05}")
        (folder / path).write_text(source)
    return nodeids


def generate(
    folder: Path, rng: random.Random, count: int, kinds: list[str], imports: tuple[str, ...] = ()
) -> PollutedSuite:
    """Write ``count`` tests, with one polluter for each of ``kinds``."""
    names = rng.sample(_NAMES, len(_NAMES))
    leaks = [Leak(kind, names.pop()) for kind in kinds]
    # A process has one working folder, so a test that changed it too would not be innocent.
    harmless = [kind for kind in KINDS if not (kind == "working folder" and kind in kinds)]
    bodies = [
        Leak(rng.choice(harmless), rng.choice(names)).statement
        if rng.random() < _SHARE_THAT_CHANGES_STATE
        else f"assert sum(range({number})) == {sum(range(number))}"
        for number in range(count)
    ]
    victim = rng.randrange(count * 3 // 4, count)
    bodies[victim] = "assert " + " or ".join(leak.is_absent for leak in leaks)
    polluters = dict(zip(sorted(rng.sample(range(victim), len(leaks))), leaks, strict=True))
    for position, leak in polluters.items():
        bodies[position] = leak.statement

    header = "".join(f"import {module}\n" for module in ("logging", "os", *imports, "shop"))
    nodeids = write_tests(folder, bodies, max(10, count // 100), header)
    (folder / "data").mkdir()
    (folder / "shop.py").write_text(
        "from pathlib import Path\n\nDATA = Path(__file__).parent / 'data'\n"
        f"SETTINGS = {dict.fromkeys(_NAMES, 'usual')}\n\n\nclass Service:"
        + "".join(f"\n    def {name}(self):\n        return 1\n" for name in _NAMES)
    )
    return PollutedSuite(folder, nodeids[victim], {nodeids[k]: v for k, v in polluters.items()})
