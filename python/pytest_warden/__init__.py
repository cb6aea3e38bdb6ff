"""Runs a pytest suite in parallel, supervised workers.

PYTEST_DONT_REWRITE
"""

from pytest_warden.pytest_api import exempt_from_rewriting

exempt_from_rewriting()
