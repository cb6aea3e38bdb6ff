"""In a step: what the process holds before and after some tests, and undoing the difference."""

from __future__ import annotations

import collections
import contextlib
import functools
import operator
import sys
from collections.abc import Callable, Iterator
from types import FunctionType, ModuleType
from typing import Any, NamedTuple

from pytest_warden.runtime.code_origin import RUNNER, CodeOrigin

ABSENT = object()
# How many references from a module are followed.
_DEPTHS = {"project": 5, "library": 3, "python": 2}
_MOST_OBJECTS = 200_000
_MOST_MEMBERS = 20_000
_SKIPPED_MODULES = (*RUNNER, "pytest", "__main__", "linecache", "_frozen_importlib", "threading")
# Caches that Python keeps for itself, and what `surroundings` and pytest look after.
_SKIPPED_NAMES = {
    *("__warningregistry__", "__builtins__", "__loader__", "__spec__", "__slotnames__", "__doc__"),
    *("path_importer_cache", "last_value", "last_type", "last_traceback", "last_exc", "_abc_impl"),
    *("environ", "environb", "__annotations_cache__", "_handlerList", "_handlers"),
}
_LEAVES = frozenset((str, bytes, int, float, bool, type(None), type(len), property, frozenset))
_LRU_CACHE = type(functools.cache(print))
# Static types, which are those of C, cannot be changed.
_HEAP_TYPE = 1 << 9


class Change(NamedTuple):
    """One difference. ``key`` says whether the values are secrets."""

    kind: str
    name: str
    key: object
    before: object
    after: object
    undo: Callable[[], object] | None


class _Copy(NamedTuple):
    """An object with a shallow copy of its members or attributes."""

    kind: str
    name: str
    owner: Any
    # The live members, which for a namespace are not the owner itself.
    live: Any
    members: Any


def _namespace(value: object) -> Any:
    """No code of the object's runs, though it may be a lazy proxy."""
    kind = type(value)
    if issubclass(kind, type):
        return type.__getattribute__(value, "__dict__") if value.__flags__ & _HEAP_TYPE else None  # type: ignore[attr-defined]
    try:
        found = object.__getattribute__(value, "__dict__") if kind.__dictoffset__ else None
    except Exception:
        return None
    return found if type(found) is dict else None


def _members(value: Any) -> Any:
    """A shallow copy of a built-in container, or ``None``."""
    kind = type(value)
    for base in (dict, list, set, collections.deque, bytearray):
        if issubclass(kind, base) and base.__len__(value) <= _MOST_MEMBERS:
            return dict(dict.items(value)) if base is dict else base(base.__iter__(value))  # type: ignore[arg-type]
    return None


class Snapshot:
    """Shallow copies of everything near a module's globals. It keeps the old values alive."""

    def __init__(self, origin: CodeOrigin) -> None:
        self._origin = origin
        self._copies: list[_Copy] = []
        self._caches: list[tuple[str, Any, int]] = []
        self._cells: list[tuple[str, Any, object]] = []
        self._seen: dict[int, object] = {}

    def skip(self, value: object) -> None:
        self._seen[id(value)] = value

    def add_modules(self) -> None:
        modules = {n: m for n, m in list(sys.modules.items()) if issubclass(type(m), ModuleType)}
        self._seen.update({id(module): module for module in modules.values()})
        self._seen[id(sys.modules)] = sys.modules
        for wanted, depth in _DEPTHS.items():
            self.add(
                [
                    ("global", name, module, depth)
                    for name, module in modules.items()
                    if name.partition(".")[0] not in _SKIPPED_MODULES
                    and self._origin.module_kind(module) == wanted
                ]
            )
        self._copies.append(
            _Copy("import", "sys.modules", sys.modules, sys.modules, dict(sys.modules))
        )

    def add(self, roots: list[tuple[str, str, Any, int]]) -> None:
        """A root is a kind, a name, the object and a depth. An object gets its shortest name."""
        pending, seen = collections.deque(roots), self._seen
        seen.update({id(root[2]): root[2] for root in roots})
        while pending and len(self._copies) < _MOST_OBJECTS:
            kind, name, value, depth = pending.popleft()
            for suffix, key, member in self._copy(kind, name, value, depth):
                if type(member) in _LEAVES or id(member) in seen or depth < 2:
                    continue
                package = str(getattr(type(member), "__module__", "")).partition(".")[0]
                if package not in RUNNER and not (suffix == "." and key in _SKIPPED_NAMES):
                    seen[id(member)] = member
                    pending.append((kind, _join(name, suffix, key), member, depth - 1))

    def _copy(self, kind: str, name: str, value: Any, depth: int) -> Iterator[tuple[str, Any, Any]]:
        """Copies one object, and yields what it refers to."""
        if type(value) is FunctionType:
            if self._origin.kind(value.__code__.co_filename) != "project":
                return
            yield ".", "__defaults__", value.__defaults__
            for variable, cell in zip(
                value.__code__.co_freevars, value.__closure__ or (), strict=False
            ):
                with contextlib.suppress(ValueError):
                    self._cells.append((f"{name}.<{variable}>", cell, cell.cell_contents))
                    yield ".", f"<{variable}>", cell.cell_contents
        elif type(value) is _LRU_CACHE:
            self._caches.append((name, value, value.cache_info().currsize))
        elif type(value) is tuple:
            yield from (("[", at, member) for at, member in enumerate(value[:100]))
        elif (members := _members(value)) is not None:
            self._copies.append(_Copy(kind, name, value, value, members))
            if depth > 1 and type(members) in (dict, list):
                pairs = members.items() if type(members) is dict else enumerate(members)
                yield from (("[", key, member) for key, member in pairs)
        if (live := _namespace(value)) is not None:
            copied = dict(live)
            self._copies.append(_Copy(kind, name, value, live, copied))
            yield from ((".", key, member) for key, member in copied.items() if depth > 1)

    def changes(self) -> Iterator[Change]:
        for copy in self._copies:
            if type(copy.members) is dict:
                yield from _changed_keys(copy)
            elif (now := _members(copy.live)) is not None and not _are_same(copy.members, now):
                undo = functools.partial(_refill, copy.live, copy.members)
                yield Change(
                    copy.kind, copy.name, copy.name.rpartition(".")[2], copy.members, now, undo
                )
        for name, cell, before in self._cells:
            with contextlib.suppress(ValueError):
                if not _is_same(before, cell.cell_contents):
                    undo = functools.partial(setattr, cell, "cell_contents", before)
                    yield Change("global", name, name, before, cell.cell_contents, undo)
        for name, cache, size in self._caches:
            if (now := cache.cache_info().currsize) != size:
                yield Change(
                    "cache", f"the number of results in {name}", None, size, now, cache.cache_clear
                )


def _join(name: str, suffix: str, key: object) -> str:
    if suffix == ".":
        return f"{name}.{key}"
    if issubclass(type(key), type):
        return f"{name}[{type.__getattribute__(key, '__qualname__')}]"
    return f"{name}[{repr(key)[:80] if type(key) in _LEAVES else f'<{type(key).__name__}>'}]"


def _is_same(before: object, after: object) -> bool:
    return before is after or (type(before) is type(after) in _LEAVES and before == after)


def _are_same(before: Any, after: Any) -> bool:
    if type(before) is set:
        return set(map(id, before)) == set(map(id, after))
    return len(before) == len(after) and all(map(_is_same, before, after))


def _refill(live: Any, members: Any) -> None:
    live.clear()
    (live.update if type(members) is set else live.extend)(members)


def _changed_keys(copy: _Copy) -> Iterator[Change]:
    is_container = copy.live is copy.owner
    before, now = copy.members, dict(dict.items(copy.live) if is_container else copy.live)
    if len(before) == len(now) and all(map(operator.is_, before.values(), now.values())):
        return
    for key in before | now:
        old, new = before.get(key, ABSENT), now.get(key, ABSENT)
        is_loggers_cache = copy.kind == "logger" and copy.name.endswith("._cache")
        is_skipped = is_loggers_cache or (not is_container and key in _SKIPPED_NAMES)
        if _is_same(old, new) or is_skipped:
            continue
        is_submodule = old is ABSENT and issubclass(type(new), ModuleType)
        is_patch = not is_container and (callable(old) or issubclass(type(copy.owner), type))
        kind = "import" if is_submodule else "attribute" if is_patch else copy.kind
        name = _join(copy.name, "[" if is_container else ".", key)
        yield Change(kind, name, key, old, new, functools.partial(_put, copy, key, old))


def _put(copy: _Copy, key: Any, value: object) -> None:
    is_class = issubclass(type(copy.owner), type)
    if is_class and value is ABSENT:
        type.__delattr__(copy.owner, key)
    elif is_class:
        type.__setattr__(copy.owner, key, value)
    elif value is ABSENT:
        del copy.live[key]
    else:
        copy.live[key] = value
