"""Running pytest under a host, such as the MCP server. pytest is ended when the host ends."""

from __future__ import annotations

import os
import runpy
import signal
import sys
from pathlib import Path

from pytest_warden import _native
from pytest_warden.protocol.engine import Program

_ROOT_KEEPER = """\
import sys
from importlib.machinery import ExtensionFileLoader, ModuleSpec
loader = ExtensionFileLoader("_native", sys.argv[1])
module = loader.create_module(ModuleSpec("_native", loader, origin=sys.argv[1]))
loader.exec_module(module)
module.keep_root()
"""


def root_keeper(folder: Path) -> Program:
    """The command of the keeper process, which loads only the extension module."""
    return [sys.executable, "-I", "-S", "-c", _ROOT_KEEPER, _native.__file__], [], folder


def pytest_program(args: list[str], folder: Path) -> Program:
    return [sys.executable, "-m", __name__, *args], list(os.environ.items()), folder


def run_pytest() -> None:
    """Runs pytest so that an interrupt from the host has the same effect as Ctrl-C."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
    if sys.platform != "win32":
        signal.signal(_native.worker_signals()[1], lambda *_: signal.raise_signal(signal.SIGINT))
    runpy.run_module("pytest", run_name="__main__", alter_sys=True)


if __name__ == "__main__":
    _native.connect_to_host(sys.argv.pop())
    run_pytest()
