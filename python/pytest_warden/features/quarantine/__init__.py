"""Reporting the failure of a flaky test as an expected one."""

from pytest_warden.config.feature import Feature, Option

FEATURE = Feature(
    options=(
        Option(
            "warden-quarantine-flaky",
            None,
            "Report a failure as xfail if history shows the test to be flaky.",
        ),
    ),
)
