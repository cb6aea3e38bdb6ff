"""Reading the bytecode of code that has no source file in the project, such as ``exec`` runs."""

from __future__ import annotations

import dis
from collections.abc import Iterator
from types import CodeType

_IMPORT_NAME = dis.opmap["IMPORT_NAME"]


def _with_nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if type(constant) is CodeType:
            yield from _with_nested(constant)


def imported_packages(code: CodeType) -> set[str]:
    """The first part of each imported name. A name that is computed gives an empty one."""
    packages = set()
    for each in _with_nested(code):
        if "__import__" in each.co_names:
            packages.add("")
        # Disassembling is slow, and most such code imports nothing.
        if _IMPORT_NAME in each.co_code[::2]:
            imports = (it for it in dis.get_instructions(each) if it.opcode == _IMPORT_NAME)
            packages.update(it.argval.partition(".")[0] for it in imports)
    return packages


def words(code: CodeType) -> set[str]:
    """The globals, attributes and parts of imported names that the code mentions."""
    names = (name for each in _with_nested(code) for name in each.co_names)
    return {word for name in names for word in name.split(".")}
