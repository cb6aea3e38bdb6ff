"""A command that shows what the search has found. It is tried before it is given."""

from __future__ import annotations

import os
from pathlib import Path

from pytest_warden.features.replay.explain.answer import Answer
from pytest_warden.features.replay.explain.protocol import Loaded
from pytest_warden.features.replay.explain.runner import Runner
from pytest_warden.features.replay.invocation import Invocation
from pytest_warden.features.replay.record import Record
from pytest_warden.runtime.text import shell_line


def _plugin_flags(args: list[str]) -> list[str]:
    flags = []
    for before, arg in zip(["", *args], args, strict=False):
        name = arg if before == "-p" else arg[2:] if arg.startswith("-p") else ""
        if name and name != "randomly" and not name.startswith("pytest_warden."):
            flags += ["-p", name]
    return flags


def showing_command(
    runner: Runner,
    started: Invocation,
    loaded: Loaded,
    recorded: Record | None,
    tests: list[int],
    answer: Answer,
) -> str | None:
    """Plain pytest with the tests' ids if that shows it, and otherwise a replay of them."""
    ids = [*answer.tests, answer.test]
    paths = []
    for nodeid in ids:
        file, colons, name = nodeid.partition("::")
        paths.append(f"{os.path.relpath(Path(loaded.rootdir, file), started.folder)}{colons}{name}")
    flags = _plugin_flags(started.args)
    # With pytest-randomly, the tests would not run in the order of the arguments.
    flags += ["-p", "no:randomly"] if loaded.is_shuffled else []
    flags += ["--no-warden", "-n0"] if loaded.is_parallel else []
    plain = started._replace(args=[*flags, *paths], hash_seed=None, hash_secret=None)
    if runner.run_arguments(plain, tests) == ("passed" if answer.verdict == "needs" else "failed"):
        program = ["python", "-m", "pytest"] if started.imports_from_folder else ["pytest"]
        line = shell_line([*program, *plain.args])
        is_here = started.folder == Path.cwd()
        return line if is_here else f"{shell_line(['cd', str(started.folder)])} && {line}"
    answer.notes.append(
        "pytest with only these ids does not show it. It also depends on the run's options or "
        "seeds, or on the import of other test modules."
    )
    if recorded and all(map(recorded.attempt_at, ids)):
        only = [f"--only={nodeid}" for nodeid in ids]
        return shell_line(["pytest-warden", "replay", os.path.relpath(recorded.path), *only])
    return None
