"""A run with one worker, in which warden replaces pytest-timeout and nothing else.

The conftests and plugins run only in the worker, which looks to them like a plain pytest. The
controller keeps pytest's own reporters, and shows the output of those plugins.
"""

import pytest

# Set in such a run's controller and workers. True in the worker that begins the run.
IS_FIRST_WORKER = pytest.StashKey[bool]()


def is_single(config: pytest.Config) -> bool:
    return IS_FIRST_WORKER in config.stash


def is_first_worker(config: pytest.Config) -> bool:
    return config.stash.get(IS_FIRST_WORKER, False)
