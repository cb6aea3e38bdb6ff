"""The concurrency report: how busy the workers were, and why they were not busier."""

from pytest_warden.config.feature import Feature, Option

FEATURE = Feature(
    options=(
        Option(
            "poolwatch", None, "Report how busy the workers were, and why not more.", is_shared=True
        ),
        Option(
            "poolwatch-target",
            "N",
            "How many tests could run at once. Default: detected.",
            is_shared=True,
        ),
        Option("poolwatch-json", "PATH", "Write that report as JSON.", is_shared=True),
        Option("poolwatch-html", "PATH", "Write that report as a page.", is_shared=True),
        Option(
            "poolwatch-underfill-threshold",
            "SECONDS",
            "The shortest underfill to report. Default: 0.1.",
            is_shared=True,
        ),
        Option("warden-trace", "FILE", "Write the run in Chrome's trace format, for Perfetto."),
    ),
    works_without_warden=True,
)
