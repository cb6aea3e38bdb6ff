"""The result of a search, as JSON and as text."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator

from pytest_warden.features.replay.explain.protocol import Leak

_MOST_LISTED = 8
WITHOUT_CAUSE = ("not_reproduced", "changed_for_good", "skipped", "out_of_time")


@dataclasses.dataclass
class Answer:
    """``docs/replay.md`` describes the fields."""

    test: str
    verdict: str
    message: str = ""
    tests: list[str] = dataclasses.field(default_factory=list)
    command: str | None = None
    causes: list[Leak] = dataclasses.field(default_factory=list)
    other_changes: list[Leak] = dataclasses.field(default_factory=list)
    resources: list[str] = dataclasses.field(default_factory=list)
    lock: str | None = None
    failures: int | None = None
    runs: int | None = None
    notes: list[str] = dataclasses.field(default_factory=list)
    record: str | None = None
    steps: int = 0
    seconds: float = 0.0

    def as_json(self) -> dict[str, object]:
        leaks = {
            name: [it._asdict() for it in vars(self)[name]] for name in ("causes", "other_changes")
        }
        return {"version": 1, **vars(self), **leaks, "text": "\n".join(self.lines())}

    def _headline(self) -> str:
        these = "this test" if len(self.tests) == 1 else f"these {len(self.tests)} tests together"
        return {
            "fails_alone": "fails alone.",
            "fails_after": f"passes alone, and fails after {these}:",
            "needs": f"fails alone, and passes after {these}, which it needs:",
            "fails_beside": "fails only while this test runs at the same time:",
            "fails_at_random": f"fails at random: in {self.failures} of {self.runs} runs alone.",
            "not_reproduced": f"could not be made to fail: it ran {self.runs} times alone, "
            "and after and beside the other tests."
            if not self.failures
            else f"failed in {self.failures} of {self.runs} runs alone, but new processes did not "
            "confirm that.",
            "changed_for_good": "passed alone at first, and fails since other tests have run. "
            "One of them changes something that cannot be undone here, such as a database or the "
            "files of a subprocess.",
            "skipped": "is skipped here, so there is nothing to explain.",
            "out_of_time": "could not be explained within the time limit. Raise --time-limit.",
        }[self.verdict]

    def lines(self) -> Iterator[str]:
        yield f"{self.test} {self._headline()}"
        yield from (f"  {nodeid}" for nodeid in self.tests)
        if self.message and self.verdict not in ("not_reproduced", "out_of_time"):
            yield from ("", f"The failure: {self.message}")
        if self.causes:
            undone = "passes" if self.verdict == "fails_after" else "fails again"
            yield from ("", f"The cause. With this undone, the test {undone}:")
            yield from _leak_lines(self.causes)
        if self.other_changes:
            yield from (
                "",
                "Also left changed:" if self.causes else "Left changed, and perhaps the cause:",
            )
            yield from _leak_lines(self.other_changes)
        if self.lock:
            yield ""
            if self.resources:
                yield f"They collide over the {' and the '.join(self.resources)}."
            yield f'Give each its own, or mark both with @pytest.mark.warden_lock("{self.lock}").'
        if self.command:
            yield from ("", f"To see it: {self.command}")
        if self.notes:
            yield from ("", *(f"Note: {note}" for note in self.notes))


def _leak_lines(leaks: list[Leak]) -> Iterator[str]:
    imports = [leak for leak in leaks if leak.kind == "import"] if len(leaks) > _MOST_LISTED else []
    listed = [leak for leak in leaks if not (imports and leak.kind == "import")][:_MOST_LISTED]
    for leak in listed:
        yield f"  {leak.kind}: {leak.name}"
        yield f"    before: {leak.before}"
        yield f"    after:  {leak.after}"
    if len(leaks) > len(listed):
        yield f"  and {len(leaks) - len(listed)} more, which --json lists"
