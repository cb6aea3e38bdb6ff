"""One run across a Dask cluster. Dask finds the machines, and carries the messages."""

from pytest_warden.config.feature import Feature, Option

FEATURE = Feature(
    options=(
        Option(
            "warden-cluster",
            "ADDRESS",
            "Run on the workers of this Dask scheduler, such as tls://host:8786.",
            implies_warden=True,
        ),
        Option(
            "warden-cluster-allow-tcp",
            None,
            "Allow plain TCP to a scheduler that is not on loopback.",
        ),
        Option(
            "warden-cluster-include",
            "PATTERNS",
            "Send these files to the nodes, even though git ignores them.",
        ),
        Option(
            "warden-cluster-exclude",
            "PATTERNS",
            "Files and modules that nodes neither get, nor miss, nor send back.",
        ),
        Option(
            "warden-cluster-timeout",
            "SECONDS",
            "How long to wait for a silent node, or for any. Default: 30.",
        ),
    ),
)
