"""Runs a pytest suite in parallel, supervised workers.

PYTEST_DONT_REWRITE
"""

from pytest_warden.private import exempt_from_rewriting

exempt_from_rewriting()
