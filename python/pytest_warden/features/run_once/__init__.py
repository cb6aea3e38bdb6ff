"""Set-up that runs once in the whole run, and is torn down after the last test."""

from pytest_warden.config.feature import Feature

FEATURE = Feature(is_always_on=True)
