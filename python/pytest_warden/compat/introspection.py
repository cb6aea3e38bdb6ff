"""Finding the names and string constants that a plugin's code uses."""

from __future__ import annotations

import contextlib
import warnings
from collections.abc import Iterator
from pathlib import Path
from types import CodeType, FunctionType, ModuleType


def symbols(module: ModuleType) -> set[str]:
    """The module's names and one-word strings. Comments, docstrings and messages do not count."""
    found = {*_of_namespace(module, module.__name__, set()), *_of_constant(_body(module))}
    return {symbol for symbol in found if len(symbol.split()) == 1}


def _of_namespace(owner: ModuleType | type, module: str, seen: set[int]) -> Iterator[str]:
    seen.add(id(owner))
    for name, value in list(vars(owner).items()):
        # __doc__, __file__ and the like say nothing about what the code does.
        if name.startswith("__") and type(value) is not FunctionType:
            continue
        yield name
        # isinstance() would evaluate a lazy proxy, such as Django's settings.
        kind = type(value)
        if kind in (staticmethod, classmethod):
            yield from _of_function(value.__func__, module)
        elif kind is property:
            yield from _of_function(value.fget, module)
        elif kind is FunctionType:
            yield from _of_function(value, module)
        elif not issubclass(kind, type):
            yield from _of_constant(value)
        elif value.__module__ == module and id(value) not in seen:
            yield from _of_namespace(value, module, seen)


def _of_function(function: object, module: str) -> Iterator[str]:
    if type(function) is FunctionType and function.__module__ == module:
        yield from (word for word in _of_constant(function.__code__) if word != function.__doc__)


def _of_constant(value: object) -> Iterator[str]:
    if type(value) is str:
        yield value
    elif type(value) is CodeType:
        yield from (*value.co_names, *value.co_varnames)
        yield from _of_constant(value.co_consts)
    elif type(value) is tuple or type(value) is frozenset:
        for member in value:
            yield from _of_constant(member)


def _body(module: ModuleType) -> CodeType | None:
    """The module's top-level code, which may read an environment variable, for example.

    Python discards that code after the import, so it is loaded again if that is possible.
    """
    with contextlib.suppress(Exception), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        file = Path(module.__file__ or "")
        # pytest's loader, which rewrites assertions, has no get_code().
        if file.suffix == ".py" and file.is_file():
            return compile(file.read_bytes(), file, "exec", dont_inherit=True, optimize=2)
        code: CodeType | None = vars(module)["__loader__"].get_code(module.__name__)
        return code
    return None
