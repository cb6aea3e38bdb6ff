"""How far the schedule may depart from the order of the collected tests."""

from __future__ import annotations

import dis
import inspect
import itertools
from types import CodeType

import pytest

from pytest_warden.pytest_api import hooks

_HOOK = "pytest_collection_modifyitems"
_ORDERING_MARKERS = ("order", "run")
# For each argument of the hook that leads to the list, the one instruction that may consume it.
_HARMLESS_USES = {"items": "GET_ITER", "session": "LOAD_ATTR"}
_CALLS = ("CALL", "PRECALL", "CALL_METHOD")
# The ``id()`` of each item, as they were collected.
_COLLECTED = pytest.StashKey[list[int]]()


def record(item: pytest.Item) -> None:
    """Records the order of collection. This implements ``pytest_itemcollected``."""
    item.config.stash.setdefault(_COLLECTED, []).append(id(item))


def is_requested(config: pytest.Config, marker_names: set[str]) -> bool:
    """Whether the user chose the order, with markers or with a plugin that shuffles."""
    plugins = {hooks.package_of(hook.plugin) for hook in hooks.foreign(config, _HOOK)}
    return bool(
        marker_names.intersection(_ORDERING_MARKERS)
        or ("pytest_randomly" in plugins and config.getoption("randomly_reorganize"))
        or config.getoption("random_order_enabled", False)
    )


def may_be_relied_on(config: pytest.Config, items: list[pytest.Item]) -> bool:
    """Whether tests may rely on their order: a hook has sorted them, or may be one that sorts."""
    if not all(only_loops_over_items(hook.function) for hook in hooks.foreign(config, _HOOK)):
        return True
    if _COLLECTED not in config.stash:
        return False
    remaining = iter(config.stash[_COLLECTED])
    return not all(id(item) in remaining for item in items)


def only_loops_over_items(hook: object) -> bool:
    """Whether the hook's bytecode does nothing with the list of tests but iterate over it."""
    function = getattr(hook, "__func__", hook)
    # A decorator's wrapper gets the list under another name.
    if not inspect.isfunction(function) or hasattr(function, "__wrapped__"):
        return False
    code = function.__code__
    return not code.co_flags & (inspect.CO_VARARGS | inspect.CO_VARKEYWORDS) and _only_loops(code)


def _only_loops(code: CodeType) -> bool:
    instructions = [i for i in dis.get_instructions(code) if i.opname != "EXTENDED_ARG"]
    if not all(_is_harmless(*pair) for pair in itertools.pairwise(instructions)):
        return False
    return all(_only_loops(inner) for inner in code.co_consts if isinstance(inner, CodeType))


def _is_harmless(instruction: dis.Instruction, following: dis.Instruction) -> bool:
    if instruction.opcode in dis.hasconst:
        return True
    if instruction.opcode in dis.hasname:
        # ``session.items`` is the same list, whereas ``mapping.items`` is called at once.
        return instruction.argval != "items" or (following.opname in _CALLS and following.arg == 0)
    # Since Python 3.13 one instruction can name two variables. The last is on top of the stack.
    argument = instruction.argval
    *below, top = argument if isinstance(argument, tuple) and argument else (argument,)
    if any(name in _HARMLESS_USES for name in below):
        return False
    return top not in _HARMLESS_USES or following.opname == _HARMLESS_USES[top]
