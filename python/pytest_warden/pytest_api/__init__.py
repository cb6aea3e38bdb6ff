"""Every use of pytest's and pluggy's private API, so that a new release has one place to break."""

import sys


def exempt_from_rewriting() -> None:
    """pytest would rewrite this package's asserts on each run that has no bytecode cache."""
    for finder in sys.meta_path:
        getattr(finder, "_must_rewrite", set()).discard("pytest_warden")
