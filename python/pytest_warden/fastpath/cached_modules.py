"""Reads a module's cached bytecode in one piece.

pytest passes the open file to ``marshal.load``, which calls the file's ``readinto`` for each value.
"""

from __future__ import annotations

import marshal
import types

from _pytest.assertion import rewrite

from pytest_warden.fastpath.patcher import Known, Patcher

KNOWN: Known = {"_pytest.assertion.rewrite": ("_read_pyc",)}


def install(patcher: Patcher) -> None:
    if vars(rewrite).get("marshal") is marshal:
        loads, quicker = marshal.loads, types.ModuleType("marshal")
        vars(quicker).update(vars(marshal), load=lambda file: loads(file.read()))
        patcher.set(rewrite, "marshal", quicker)
