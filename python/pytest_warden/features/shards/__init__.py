"""One part of a suite for each CI job, and merging their results."""

from pytest_warden.config.feature import Feature, Option

FEATURE = Feature(
    options=(
        Option("warden-shard", "K/N", "Run the Kth of N parts of the suite.", implies_warden=True),
        Option("warden-timings", "FILE", "Seconds for each test, by which the parts are balanced."),
        Option(
            "warden-shard-results",
            "FILE",
            "For pytest-warden merge. Default: warden-shard-K-of-N.jsonl.",
        ),
    ),
)
