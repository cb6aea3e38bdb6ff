"""Watch mode and the dashboard: a host process, and its part in each run that it starts."""

from pytest_warden.config.feature import Feature, Option

FEATURE = Feature(
    options=(
        Option("warden-ui", None, "Serve a live dashboard on loopback.", implies_warden=True),
        Option("warden-ui-port", "PORT", "The dashboard's port. Default: any free one."),
        Option("warden-watch", None, "Run again whenever a file is saved.", implies_warden=True),
    ),
)
