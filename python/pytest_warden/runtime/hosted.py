"""Running pytest under a host, such as the MCP server. pytest is ended when the host ends."""

from __future__ import annotations

import os
import runpy
import signal
import sys
from pathlib import Path

from pytest_warden import _native
from pytest_warden.protocol.engine import Program

_LOAD_NATIVE_MODULE = """\
import sys
from importlib.machinery import ExtensionFileLoader, ModuleSpec
loader = ExtensionFileLoader("_native", sys.argv[1])
module = loader.create_module(ModuleSpec("_native", loader, origin=sys.argv[1]))
loader.exec_module(module)
"""


def with_native_module(code: str) -> list[str]:
    """The command of a bare Python, in which the code has the extension as ``module``."""
    return [sys.executable, "-I", "-S", "-c", _LOAD_NATIVE_MODULE + code, _native.__file__]


def root_keeper(folder: Path) -> Program:
    return with_native_module("module.keep_root()"), list(os.environ.items()), folder


def pytest_program(args: list[str], folder: Path) -> Program:
    return [sys.executable, "-m", __name__, *args], list(os.environ.items()), folder


def command_program(folder: Path) -> Program:
    """``pytest-warden``, to which a host adds the arguments."""
    code = f"import {__name__} as h, runpy; h.connect(); runpy.run_module('pytest_warden')"
    return [sys.executable, "-c", code], list(os.environ.items()), folder


def connect() -> None:
    """Takes the host's address off the arguments. The host's interrupt then acts as Ctrl-C."""
    _native.connect_to_host(sys.argv.pop())
    signal.signal(signal.SIGINT, signal.default_int_handler)
    if sys.platform != "win32":
        signal.signal(_native.worker_signals()[1], lambda *_: signal.raise_signal(signal.SIGINT))


def run_pytest() -> None:
    runpy.run_module("pytest", run_name="__main__", alter_sys=True)


if __name__ == "__main__":
    connect()
    run_pytest()
