"""Sees that an import is not of a test module, without building a path for each pattern.

pytest's import hook asks that of every module in the process.
"""

from __future__ import annotations

import fnmatch
import re
from typing import Any

from _pytest.assertion import rewrite

from pytest_warden import _native
from pytest_warden.fastpath.patcher import Known, Patcher

KNOWN: Known = {
    "_pytest.assertion.rewrite": ("AssertionRewritingHook._early_rewrite_bailout",),
    "_pytest.pathlib": ("fnmatch_ex",),
}


def install(patcher: Patcher) -> None:
    state = patcher.config.stash.get(rewrite.assertstate_key, None)
    hook: Any = state and state.hook
    if type(hook) is not rewrite.AssertionRewritingHook:
        return
    patterns = list(hook.fnpats)
    if not patterns or any(re.search(r"[/\\:]", pattern) for pattern in patterns):
        return
    # Windows ignores case. A name that matches goes to pytest, which decides.
    matches = re.compile("|".join(map(fnmatch.translate, patterns)), re.IGNORECASE).match

    def is_skipped(name: str, state: Any) -> Any:
        last = name.rpartition(".")[2]
        has_new_session = hook.session is not None and not hook._session_paths_checked
        if has_new_session or hook.fnpats != patterns or not last.isidentifier():
            return NotImplemented
        is_named = last in hook._basenames_to_check_rewrite or matches(f"{last}.py")
        if is_named or hook._is_marked_for_rewrite(name, state):
            return NotImplemented
        state.trace(f"early skip of rewriting module: {name}")
        return True

    shortcut = _native.Shortcut(is_skipped, hook._early_rewrite_bailout)
    patcher.set(hook, "_early_rewrite_bailout", shortcut)
