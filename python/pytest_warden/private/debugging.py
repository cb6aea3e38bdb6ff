"""pytest's pdb, and how it finds a project's root."""

from __future__ import annotations

import functools
import inspect
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pytest
from _pytest import debugging
from _pytest.config import findpaths

from pytest_warden.private import hooks


def take_over_post_mortem(config: pytest.Config) -> Callable[[Any, Any, Any], None] | None:
    """Under ``--pdb``, the function that opens the prompt at a failure. pytest won't call it."""
    plugin = config.pluginmanager.get_plugin("pdbinvoke")
    if plugin:
        hooks.remove(config, plugin, ["pytest_exception_interact"])
    return getattr(plugin, "pytest_exception_interact", None)


def before_each_prompt(config: pytest.Config, prepare: Callable[[], None]) -> None:
    """Not for a debugger that a test drives by itself, or one of a pytest run inside a test."""
    pdb: Any = sys.modules.get("pdb")
    if pdb is None:
        return
    own: Any = debugging.pytestPDB
    make, interact = own._init_pdb, pdb.Pdb.interaction

    def make_prepared(*args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        if own._config is config:
            prepare()
        return make(*args, **kwargs)

    @functools.wraps(interact)
    def interact_prepared(debugger: Any, *args: Any) -> Any:
        __tracebackhide__ = True
        is_ours = hasattr(debugger, "_pytest_capman") or sys.stdin is sys.__stdin__
        if is_ours and debugger.use_rawinput and own._config is config:
            prepare()
        return interact(debugger, *args)

    own._init_pdb, pdb.Pdb.interaction = staticmethod(make_prepared), interact_prepared


def configured_root(file: Path) -> Path | None:
    """The rootdir, if pytest finds it from a configuration file or from ``setup.py``."""
    known = {"args": [str(file)], "invocation_dir": file.parent if file.is_file() else file}
    names = inspect.signature(findpaths.determine_setup).parameters
    root, config_file, *_ = findpaths.determine_setup(**{name: known.get(name) for name in names})  # type: ignore[arg-type]
    return root if config_file or (root / "setup.py").is_file() else None
