"""Keeps the syntax trees of the last few files in tracebacks.

To find where a statement ends, pytest parses its whole file again for each failure and each xfail.
"""

from __future__ import annotations

from typing import Any

from _pytest._code import code

from pytest_warden.fastpath.patcher import Known, Patcher

KNOWN: Known = {"_pytest._code.source": ("getstatementrange_ast",)}
_MOST_TREES = 8


def install(patcher: Patcher) -> None:
    stock = vars(code)["getstatementrange_ast"]
    # By the file's text, with the most recently used last.
    trees: dict[str, Any] = {}

    def find_range(lineno: int, source: Any, assertion: bool = False, astnode: Any = None) -> Any:
        if astnode is not None:
            return stock(lineno, source, assertion, astnode)
        text = str(source)
        found = stock(lineno, source, assertion, trees.pop(text, None))
        trees[text] = found[0]
        if len(trees) > _MOST_TREES:
            del trees[next(iter(trees))]
        return found

    patcher.set(code, "getstatementrange_ast", find_range)
