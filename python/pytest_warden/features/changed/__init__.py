"""Running only the tests that a change can affect."""

from pytest_warden.config.feature import Feature, Option

FEATURE = Feature(
    options=(
        Option(
            "warden-changed",
            None,
            "Run only the tests that have not passed with the present code and data.",
            implies_warden=True,
        ),
        Option(
            "warden-changed-why",
            None,
            "Like --warden-changed, and list the reason for each test that runs.",
            implies_warden=True,
        ),
        Option(
            "warden-changed-record",
            "PATH",
            "The record of passed tests. Default: .pytest_warden/dependencies.bin.",
        ),
        Option("warden-changed-depends", "PATTERNS", "Files and $VARIABLES that all tests need."),
        Option("warden-changed-ignore", "PATTERNS", "Files and $VARIABLES that no test needs."),
        Option("warden-changed-always", "PATTERNS", "The ids of tests that run each time."),
    ),
    markers=(
        "warden_always: under --warden-changed, this test runs each time.",
        "warden_depends(*patterns): under --warden-changed, files and $VARIABLES that it needs.",
    ),
)
