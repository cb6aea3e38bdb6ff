"""The record that each run leaves, replaying it, and explaining a failure from it."""

from pytest_warden.config.feature import Feature, Option

FEATURE = Feature(
    options=(
        Option(
            "warden-record", "FILE", "Where the run's record goes. Default: in .pytest_warden/runs."
        ),
        Option("warden-replay", "REQUEST", "Used by pytest-warden replay."),
    ),
    is_always_on=True,
)
