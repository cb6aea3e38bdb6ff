"""Replaces ``Session.gethookproxy`` with a cached version.

pytest works out which conftests apply to a test at each of the test's many hook calls. The answer
depends only on the test's path and on the registered plugins, so the result is the same as long as
the cache is cleared whenever a plugin is registered.
"""

from __future__ import annotations

import functools
from collections.abc import Callable

import pytest

from pytest_warden.pytest_api import session as session_api


def install(session: pytest.Session) -> Callable[[], None]:
    """Installs the cache, and returns the function that clears it."""
    cached = functools.cache(session.gethookproxy)
    session_api.replace_hook_proxy_lookup(session, cached)
    return cached.cache_clear
