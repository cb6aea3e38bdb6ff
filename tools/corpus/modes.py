"""The ways in which each suite is run and compared with its plain run."""

from __future__ import annotations

TITLES = {
    "one": "One worker",
    "cold": "Two, cold",
    "warm": "Two, with history",
    "many": "More than CPUs",
    "shards": "Three shards",
    "xdist": "xdist, two",
}
DEFAULT = ["one", "cold", "warm", "many"]

SAME = "same"
NOT_COMPARED = "n/a"
