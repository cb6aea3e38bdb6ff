"""Patches of pytest that exist only for speed, one in each module.

A run gives the same results without any of them, and ``--warden-fast-path=off`` turns them all off.
Each module has ``KNOWN``, the pytest code that it stands in for, and ``install``. It is installed
only if that code is the code that it was written for. Unlike the rest of the package, these modules
use pytest's private names directly.
"""

# Each process has these from before its conftests load. A worker keeps them until it collects.
LOADING = ("cached_modules", "import_filter")
# A worker installs these before it collects.
COLLECTING = (
    *LOADING,
    *("hook_proxies", "argument_names", "wrapped_fixtures", "reordering", "plain_functions"),
)
# A worker installs these before its first test, when every plugin and conftest is loaded.
RUNNING = (
    *("hook_calls", "runner", "reports", "locations", "capture", "log_capture"),
    *("warning_filters", "skipping", "late_errors", "parameters", "statements"),
    *("hook_proxies", "argument_names", "last_collection"),
)
# For a session that reports what workers have run.
REPORTING = ("teardown_reports",)
