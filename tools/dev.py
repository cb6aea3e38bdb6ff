#!/usr/bin/env python3
"""Sets up .venv with this checkout built and installed, then runs the demo, tests or linters."""

import argparse
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
VENV = ROOT / ".venv"
PYTHON = VENV / ("Scripts/python.exe" if sys.platform == "win32" else "bin/python")
WHEELS = ROOT / "dist" / "dev"


def run(*command: str | Path) -> None:
    if code := subprocess.run(command, cwd=ROOT, check=False).returncode:
        sys.exit(code)


def module(*args: str | Path) -> None:
    run(PYTHON, "-m", *args)


def set_up(*groups: str) -> None:
    if not PYTHON.exists():
        run(sys.executable, "-m", "venv", VENV)
        module("pip", "install", "-q", "pip>=25.1")
    module("pip", "install", "-q", "pytest", *(f"--group={group}" for group in groups))


def install() -> None:
    shutil.rmtree(WHEELS, ignore_errors=True)
    # Unoptimised, it builds in a third of the time, and checks for overflows.
    module("maturin", "build", "-q", "--locked", "--out", WHEELS)
    module("pip", "install", "-q", "--force-reinstall", "--no-deps", *WHEELS.glob("*.whl"))


def demo(args: list[str]) -> None:
    set_up("build")
    install()
    plugins = ["--disable-plugin-autoload", "-pwarden"]
    command = [PYTHON, "-m", "pytest", *plugins, "--warden", "-n2", "--timeout=2"]
    code = subprocess.run([*command, *args], cwd=ROOT / "examples/demo", check=False).returncode
    # The one failure, of the test that hangs, is what the demo is there to show.
    sys.exit(0 if code == 1 else 1)


def test(args: list[str]) -> None:
    set_up("build", "test", "plugins")
    install()
    run("cargo", "test", "-q", "--locked", "--workspace", "--exclude", "warden-py")
    # xdist runs them, so that a fault in warden cannot hide its own failures.
    module("pytest", "--disable-plugin-autoload", "-pxdist", "-n4", "-q", *args)


def lint(_args: list[str]) -> None:
    set_up("lint")
    run("cargo", "fmt", "--check")
    run("cargo", "clippy", "-q", "--locked", "--all-targets", "--", "-D", "warnings")
    module("ruff", "format", "--check", "-q")
    module("ruff", "check", "-q")
    module("mypy")
    run(shutil.which("npx") or "npx", "--yes", "--package=typescript@5", "tsc", "-p", "crates")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=["demo", "test", "lint"])
    parser.add_argument("args", nargs=argparse.REMAINDER, help="passed to pytest")
    options = parser.parse_args()
    {"demo": demo, "test": test, "lint": lint}[options.task](options.args)
