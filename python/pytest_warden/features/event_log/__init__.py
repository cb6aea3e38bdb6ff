"""Writing a run's events to a file, from which ``pytest-warden report`` shows the run again."""

from pytest_warden.config.feature import Feature, Option

FEATURE = Feature(
    options=(
        Option(
            "warden-events",
            "FILE",
            "Write the run's events, for pytest-warden report.",
            implies_warden=True,
        ),
    ),
)
