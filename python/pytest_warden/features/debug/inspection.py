"""Evaluating in a stopped test's frame, and listing what a value holds."""

from __future__ import annotations

import itertools
import traceback
from collections.abc import Iterator, Mapping, Sequence, Set
from types import FrameType

from pytest_warden.runtime import reprs, secrets

SECONDS = 15.0
_MAX_LENGTH = 10_000
_MAX_MEMBERS = 100


def answer(verb: str, expression: str, frame: FrameType, known: set[str]) -> dict[str, object]:
    """``known`` holds the secrets that have been seen so far."""
    formatter = reprs.Reprs()
    with formatter.guarded():
        try:
            value = formatter.within(SECONDS, lambda: _run(expression, frame))
            found = formatter.within(SECONDS, lambda: _first_members(verb, expression, value))
        except reprs.Overdue:
            return {"error": f"It did not return within {SECONDS:g} seconds."}
        except BaseException as error:
            return {"error": "".join(traceback.format_exception_only(error)).strip()}
    formatter = reprs.Reprs()
    with formatter.guarded():
        name = expression if expression.replace(".", "_").isidentifier() else ""
        result: dict[str, object] = _describe(formatter, name, value, _MAX_LENGTH)
        if verb == "expand":
            result["members"] = [
                {"expression": path, **_describe(formatter, key, member, reprs.LONGEST)}
                for key, path, member in found[:_MAX_MEMBERS]
            ]
            result["has_more"] = len(found) > _MAX_MEMBERS
    return secrets.scrub(result, formatter.seen_secrets | known)


def _describe(
    formatter: reprs.Reprs, name: object, value: object, longest: int
) -> dict[str, object]:
    return {"type": type(value).__qualname__, "value": formatter.named(name, value, longest)}


def _run(source: str, frame: FrameType) -> object:
    # In one namespace, a comprehension or lambda can see the frame's locals.
    names = {**frame.f_globals, **frame.f_locals}
    try:
        code = compile(source, "<evaluate>", "eval")
    except SyntaxError:
        exec(source, names, frame.f_locals)
        return None
    return eval(code, names)


def _first_members(verb: str, expression: str, value: object) -> list[tuple[object, str, object]]:
    if verb != "expand":
        return []
    needs_no_parentheses = expression.replace(".", "_").isidentifier() or expression.endswith("]")
    base = expression if needs_no_parentheses else f"({expression})"
    return list(itertools.islice(_members(base, value), _MAX_MEMBERS + 1))


def _members(base: str, value: object) -> Iterator[tuple[object, str, object]]:
    """Yields each member's name, an expression that gives the member, and its value."""
    if isinstance(value, Mapping):
        for at, (key, member) in enumerate(value.items()):
            is_literal = type(key) in (str, int, bytes, bool)
            yield key, f"{base}[{key!r}]" if is_literal else f"[*{base}.values()][{at}]", member
    elif isinstance(value, (Sequence, Set)) and not isinstance(value, (str, bytes)):
        indexed = base if isinstance(value, Sequence) else f"[*{base}]"
        yield from ((at, f"{indexed}[{at}]", member) for at, member in enumerate(value))
    else:
        slots = [name for kind in type(value).__mro__ for name in getattr(kind, "__slots__", ())]
        for name in [*getattr(value, "__dict__", ()), *slots]:
            if not name.startswith("__") and hasattr(value, name):
                yield name, f"{base}.{name}", getattr(value, name)
