"""Stopping on the failing line: pdb, editors, snapshots, and an MCP server for coding agents."""

from pytest_warden.config.feature import Feature, Option

FEATURE = Feature(
    options=(
        Option(
            "warden-debug",
            None,
            "Hold a worker at each failure, for an editor to attach to.",
            implies_warden=True,
        ),
        Option(
            "warden-debug-from-start",
            None,
            "Wait for the editor first, so that breakpoints and stepping work.",
            implies_warden=True,
        ),
        Option("warden-debug-port", "PORT", "The loopback port for the editor. Default: 5678."),
        Option(
            "warden-debug-hold", "SECONDS", "How long a hold waits for a debugger. Default: 300."
        ),
        Option(
            "warden-snapshots",
            "DIR",
            "Write a JSON file for each failure, with frames and locals.",
            implies_warden=True,
        ),
    ),
    # breakpoint() must work without any flag.
    is_always_on=True,
)
