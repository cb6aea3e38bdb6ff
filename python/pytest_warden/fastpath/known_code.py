"""Checking that a definition in pytest or pluggy is one that a patch was written for."""

from __future__ import annotations

import contextlib
import functools
import re
import sys
import types
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pytest_warden.fastpath.digests import DIGESTS

# The first line after a definition, at the top level and in a class.
_ENDS = (re.compile(rb"\n[^\s)#]"), re.compile(rb"\n {0,4}[^\s)#]"))
_STOCK_PACKAGES = ("pytest", "_pytest", "pluggy", "pytest_warden", "exceptiongroup")
# Functions that decorators and dataclasses make for a definition come from these files.
_HELPERS = ("<string>", "contextlib.py", "dataclasses.py", "reprlib.py", "typing.py")


@functools.cache
def source(module: str) -> bytes:
    with contextlib.suppress(OSError, KeyError, TypeError):
        return Path(sys.modules[module].__file__).read_bytes()  # type: ignore[arg-type]
    return b""


def text_of(module: str, name: str) -> bytes:
    """The source of ``function``, ``Class`` or ``Class.method``. Empty if there is none."""
    text = source(module)
    for depth, part in enumerate(name.encode().split(b".")):
        heads = (b"def %s(", b"class %s(", b"class %s:")
        # The last definition counts, since those before it are overloads.
        start = max(text.rfind(b"\n" + b"    " * depth + head % part) for head in heads)
        if start < 0:
            return b""
        end = _ENDS[depth].search(text, start + 1)
        text = text[start : end.start() if end else None]
    return text.replace(b"\r", b"").strip()


@functools.cache
def digest(module: str, name: str) -> str:
    return f"{zlib.crc32(text_of(module, name)):08x}"


def members(module: str, name: str) -> Iterator[tuple[Any, str]]:
    """The namespace and name of the definition and, for a class, of each of its methods."""
    namespace: Any = vars(sys.modules[module])
    for part in name.split("."):
        yield namespace, part
        defined = namespace[part]
        namespace = getattr(defined, "__dict__", {})
    if isinstance(defined, type):
        yield from ((namespace, key) for key, value in namespace.items() if _code_of(value))


def uses(module: str, name: str) -> Iterator[tuple[Any, str]]:
    """The module's classes and functions that the definition names, even imported ones."""
    names = vars(sys.modules[module])
    codes = filter(None, (_code_of(namespace[key]) for namespace, key in members(module, name)))
    for key in {key for code in codes for key in code.co_names}:
        if callable(names.get(key)):
            yield names, key


def _is_stock(value: object) -> bool:
    defined = value if isinstance(value, (type, types.FunctionType)) else type(value)
    package = str(defined.__module__).partition(".")[0]
    is_standard = package in sys.stdlib_module_names and package != "unittest"
    return is_standard or package in _STOCK_PACKAGES


def is_known(module: str, name: str) -> bool:
    """Whether the source is known, and no plugin has put anything else in its place."""
    if digest(module, name) not in DIGESTS.get(f"{module}:{name}", ()):
        return False
    is_own = all(_is_from(module, namespace[key]) for namespace, key in members(module, name))
    return is_own and all(_is_stock(namespace[key]) for namespace, key in uses(module, name))


def _is_from(module: str, value: Any) -> bool:
    if isinstance(value, type):
        return value.__module__ == module
    code = _code_of(value)
    if code and code.co_filename.endswith(_HELPERS):
        return not hasattr(value, "__wrapped__") or _is_from_helper(module, value.__wrapped__)
    return code is not None and code.co_filename == sys.modules[module].__file__


def _is_from_helper(module: str, wrapped: Any) -> bool:
    return getattr(wrapped, "__module__", None) in (module, None)


def _code_of(value: Any) -> types.CodeType | None:
    if type(value) is not types.FunctionType:
        # A class method, a property, a cached property, or a function with a cache.
        inner = (getattr(value, name, None) for name in ("__func__", "fget", "func", "__wrapped__"))
        value = next(filter(None, inner), None)
    return value.__code__ if type(value) is types.FunctionType else None
