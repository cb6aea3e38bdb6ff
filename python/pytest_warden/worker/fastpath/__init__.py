"""Patches of pytest in a worker that exist only for speed, one in each file.

A run must give the same results without any of them. Each file says what it replaces and why the
result is the same. The private attributes themselves are touched in ``pytest_api``.
"""
