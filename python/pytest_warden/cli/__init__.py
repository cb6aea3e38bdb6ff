"""The ``pytest-warden`` command."""
