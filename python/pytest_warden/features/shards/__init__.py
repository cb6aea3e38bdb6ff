"""One part of a suite for each CI job, and merging their results."""

import pytest

from pytest_warden.config.feature import Feature, Option


def _on_failed_start(config: pytest.Config) -> None:
    from pytest_warden.features.shards.placeholder import write_after_failed_start

    write_after_failed_start(config)


FEATURE = Feature(
    options=(
        Option("warden-shard", "K/N", "Run the Kth of N parts of the suite.", implies_warden=True),
        Option("warden-timings", "FILE", "Seconds for each test, by which the parts are balanced."),
        Option(
            "warden-shard-results",
            "FILE",
            "For pytest-warden merge. Default: warden-shard-K-of-N.jsonl.",
        ),
        Option("warden-shard-run", "ID", "The run that the shard is part of. Default: CI's id."),
        Option("warden-shard-ignore", "PATTERNS", "Files that may differ between the shards."),
    ),
    on_failed_start=_on_failed_start,
)
