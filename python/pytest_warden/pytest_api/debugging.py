"""pytest's pdb, and how it finds a project's root."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable
from pathlib import Path
from types import FrameType
from typing import Any

import pytest
from _pytest import debugging
from _pytest.config import findpaths

from pytest_warden.pytest_api import hooks


def take_over_post_mortem(config: pytest.Config) -> Callable[..., None] | None:
    """Under ``--pdb``, stops pytest from opening the prompt at a failure.

    Returns pytest's function that opens the prompt, for the caller to use.
    """
    plugin = config.pluginmanager.get_plugin("pdbinvoke")
    if plugin:
        hooks.remove(config, plugin, ["pytest_exception_interact"])
    return getattr(plugin, "pytest_exception_interact", None)


def before_each_prompt(config: pytest.Config, prepare: Callable[[], None]) -> Callable[..., None]:
    """Calls ``prepare`` before each pdb prompt opens.

    A debugger that a test drives by itself is left alone, as is one of a pytest run inside a test.

    Returns the handler for the audit event ``pdb.Pdb``, which finds pdbs that pytest does not make.
    """
    own: Any = debugging.pytestPDB
    make = own._init_pdb

    def make_prepared(*args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        if own._config is config:
            prepare()
        return make(*args, **kwargs)

    def prepare_instance(*_: object) -> None:
        frame: FrameType | None = sys._getframe()
        while frame and frame.f_code.co_name != "__init__":
            frame = frame.f_back
        debugger: Any = frame.f_locals.get("self") if frame else None
        if debugger:
            debugger.interaction = lambda *args: interact_prepared(debugger, *args)

    def interact_prepared(debugger: Any, *args: Any) -> Any:
        __tracebackhide__ = True
        is_ours = hasattr(debugger, "_pytest_capman") or sys.stdin is sys.__stdin__
        if is_ours and debugger.use_rawinput and own._config is config:
            prepare()
        return type(debugger).interaction(debugger, *args)

    own._init_pdb = staticmethod(make_prepared)
    return prepare_instance


def configured_root(file: Path) -> Path | None:
    """The rootdir, if pytest finds it from a configuration file or from ``setup.py``."""
    known = {"args": [str(file)], "invocation_dir": file.parent if file.is_file() else file}
    names = inspect.signature(findpaths.determine_setup).parameters
    root, config_file, *_ = findpaths.determine_setup(**{name: known.get(name) for name in names})  # type: ignore[arg-type]
    return root if config_file or (root / "setup.py").is_file() else None
