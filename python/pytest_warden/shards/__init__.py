"""One part of a suite for each CI job, and merging their results."""
