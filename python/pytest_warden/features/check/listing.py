"""The text that lists the differences."""

from __future__ import annotations

import textwrap
from collections.abc import Iterator

from pytest_warden.features.check.causes import Cause
from pytest_warden.features.check.comparison import EXIT_CODE, Comparison, Difference
from pytest_warden.features.check.record import Record

_WIDTH = 96
_OUTPUT_LINES = 20


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def last_output(run: Record) -> str:
    lines = run.output.strip().splitlines()[-_OUTPUT_LINES:]
    return textwrap.indent("\n".join(lines), "  | ", lambda _: True)


def entry(
    difference: Difference, plain: Record, other: Record, runner: str = "warden"
) -> Iterator[str]:
    yield f"  {difference.name or '(the session)'}"
    sides = ("plain:", difference.plain, plain), (f"{runner}:", difference.other, other)
    for label, outcome, run in sides:
        message = run.messages.get(difference.name)
        yield f"    {label:7} {outcome}" + (f" - {message}" if message else "")


def lines(
    comparison: Comparison,
    causes: dict[str, Cause],
    culprits: dict[str, list[str]],
    plain: Record,
    supervised: Record,
) -> Iterator[str]:
    for cause in dict.fromkeys(causes.values()):
        yield cause.title
        for difference in comparison.differences:
            if causes.get(difference.name) is cause:
                yield from entry(difference, plain, supervised)
                yield from (f"    {line}" for line in culprits.get(difference.name, ()))
        yield textwrap.fill(
            cause.hint,
            _WIDTH,
            initial_indent="  Hint: ",
            subsequent_indent="  ",
            break_on_hyphens=False,
        )
        yield ""
    if EXIT_CODE in causes:
        which, run = ("plain run", plain) if plain.died else ("run under warden", supervised)
        yield from (f"The {which} ended with:", last_output(run), "")
    if comparison.renamed:
        tests = counted(comparison.renamed, "test")
        yield f"{tests} had another id in each run, so outcomes were compared by function."
    if comparison.unreached:
        which = "plain run" if comparison.unreached - plain.outcomes.keys() else "run under warden"
        tests = counted(len(comparison.unreached), "test")
        yield f"The {which} stopped early, so {tests} could not be compared."
    elif plain.stopped_early and supervised.stopped_early:
        yield "Both runs stopped early, so only the tests that ran were compared."
    yield _summary(comparison, plain, supervised)


def _summary(comparison: Comparison, plain: Record, supervised: Record) -> str:
    under = f"under warden with {counted(supervised.workers, 'worker')}"
    if not comparison.differences:
        return (
            f"No difference {under}: {counted(plain.tests, 'test')}, exit code {plain.exit_code}."
        )
    code = next((each for each in comparison.differences if each.name == EXIT_CODE), None)
    differing = counted(len(comparison.differences) - bool(code), "outcome")
    text = (
        f"Different {under}: {differing} of {counted(max(plain.tests, supervised.tests), 'test')}"
    )
    if code:
        return f"{text}, and the exit code (plain: {code.plain}; warden: {code.other})."
    return f"{text}."
