"""The flags of watch mode and the dashboard, read and checked."""

from __future__ import annotations

from typing import NamedTuple

from pytest_warden.config.values import PORT, SWITCH, Sources, first


class WatchSettings(NamedTuple):
    """Watch mode and the dashboard. Either one turns the user's pytest into a host."""

    watches: bool
    # None without a dashboard, and 0 for any free port.
    page_port: int | None


def read(given: Sources) -> WatchSettings | None:
    watches, port = bool(first(SWITCH, *given.own("watch"))), first(PORT, *given.own("ui-port"))
    if first(SWITCH, *given.own("ui")):
        return WatchSettings(watches, port or 0)
    return WatchSettings(watches, None) if watches else None
