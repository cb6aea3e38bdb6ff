"""The uses of pytest's and pluggy's private API, so that a new release has one place to break.

``fastpath`` uses it too, but checks the code that it relies on.
"""

import sys


def exempt_from_rewriting() -> None:
    """Stops pytest from rewriting this package's asserts.

    pytest would otherwise do so in each run that has no bytecode cache.
    """
    for finder in sys.meta_path:
        getattr(finder, "_must_rewrite", set()).discard("pytest_warden")
