#!/usr/bin/env python3
"""Sets up .venv with this checkout built and installed, then runs the demo, tests or linters.

Arguments that are not listed here go to pytest, as in: dev.py test tests/timeouts -k teardown
"""

import argparse
import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
VENV = ROOT / ".venv"
PYTHON = VENV / ("Scripts/python.exe" if sys.platform == "win32" else "bin/python")
WHEELS = ROOT / "dist" / "dev"


def succeeds(*command: str | Path) -> bool:
    return subprocess.run(command, cwd=ROOT, check=False).returncode == 0


def run(*command: str | Path) -> None:
    """Run a command in the checkout, and exit if it fails."""
    if code := subprocess.run(command, cwd=ROOT, check=False).returncode:
        sys.exit(code)


def module(*args: str | Path) -> None:
    """Run `python -m ARGS` in .venv."""
    run(PYTHON, "-m", *args)


def set_up(*groups: str) -> None:
    """Make .venv, and install these dependency groups of pyproject.toml."""
    if not shutil.which("cargo"):
        sys.exit("cargo is not on the PATH. Install Rust from https://rustup.rs")
    if not PYTHON.exists() and not succeeds(sys.executable, "-m", "venv", VENV):
        # A venv without pip would pass for a whole one next time.
        shutil.rmtree(VENV, ignore_errors=True)
        sys.exit(1)
    module("pip", "install", "-q", "pip>=25.1")  # For --group.
    module("pip", "install", "-q", "pytest", *(f"--group={group}" for group in groups))


def set_up_plugins() -> None:
    """Install the other projects' plugins. Only CI insists, since some lack wheels for a while."""
    if not succeeds(PYTHON, "-m", "pip", "install", "-q", "--group=test", "--group=plugins"):
        if os.environ.get("CI"):
            sys.exit(1)
        print("pip could not install the group 'plugins', so the tests that need it are left out.")


def install() -> None:
    """Build this checkout, and install it into .venv."""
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


def test(args: list[str], quick: bool) -> None:
    set_up("build", "quick" if quick else "test")
    # Elsewhere only tests/portable runs, which needs no plugins.
    if not quick and sys.platform == "linux":
        set_up_plugins()
    install()
    # With the bindings, cargo and maturin would each rebuild PyO3 for their own settings.
    run("cargo", "test", "-q", "--locked", "--workspace", "--exclude=warden-py")
    tier = ["-m", "quick"] if quick else []
    # xdist runs them, so that a fault in warden cannot hide its own failures.
    module("pytest", "--disable-plugin-autoload", "-pxdist", "-n4", "-q", *tier, *args)
    if quick:
        print("That was the quick tier. For the other tests, run: python3 tools/dev.py test")


def lint() -> None:
    set_up("build", "lint")

    # Rust
    run("cargo", "fmt", "--check")
    run("cargo", "clippy", "-q", "--locked", "--all-targets", "--", "-D", "warnings")

    # Python
    module("ruff", "format", "--check", "-q")
    module("ruff", "check", "-q")
    module("mypy")
    # These two look at the installed package: its layers, and whether the stub is true.
    install()
    run(PYTHON.with_name("lint-imports"), "--no-cache")
    module("mypy.stubtest", "pytest_warden._native", "--allowlist=tools/stubtest-allowlist.txt")

    # The pages' JavaScript
    if npx := shutil.which("npx"):
        run(npx, "--yes", "--package=typescript@5", "tsc", "-p", "crates")
    elif os.environ.get("CI"):
        sys.exit("npx is not on the PATH, and CI must run every check. Install Node.")
    else:
        print("Left out: the type check of the pages' JavaScript, which needs Node.")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter, allow_abbrev=False
    )
    tasks = parser.add_subparsers(dest="task", required=True)
    tasks.add_parser("setup", help="install every tool and plugin into .venv, and build nothing")
    tasks.add_parser("demo", help="run a small suite in which a hang is killed")
    tasks.add_parser("lint", help="run the formatters' checks, the linters and the type checkers")
    tests = tasks.add_parser("test", help="run every test that can run here", allow_abbrev=False)
    tests.add_argument("--quick", action="store_true", help="Rust tests and a few Python tests")
    options, pytest_args = parser.parse_known_args()
    if options.task == "setup":
        set_up("build", "lint", "test")
        set_up_plugins()
    elif options.task == "demo":
        demo(pytest_args)
    elif options.task == "test":
        test(pytest_args, options.quick)
    else:
        lint()


if __name__ == "__main__":
    main()
