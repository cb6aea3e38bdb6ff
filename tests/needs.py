"""What a test can ask for with `@pytest.mark.needs(...)`, and how to tell whether it is there."""

import dataclasses
import functools
import glob
import importlib.util
import shutil
import subprocess
import sys
from collections.abc import Callable

import pytest

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
# Debian keeps PostgreSQL's server programs off the PATH.
INITDB = shutil.which("initdb") or max(glob.glob("/usr/lib/postgresql/*/bin/initdb"), default=None)
# The id of `nobody`.
OTHER_USER = 65534


@dataclasses.dataclass
class Need:
    """Something that not every machine has. `how_to_get` is shown to those who lack it."""

    is_met: Callable[[], object]
    how_to_get: str


def has_plugins():
    # pip installs a group whole or not at all, so a few of its packages stand for the rest.
    return all(map(importlib.util.find_spec, ["distributed", "mcp", "playwright"]))


def can_make_a_network():
    if not all(map(shutil.which, ["ip", "nsenter", "unshare"])):
        return False
    command = ["unshare", "-rn", "ip", "link", "set", "lo", "up"]
    return subprocess.run(command, capture_output=True).returncode == 0


def can_change_user():
    command = [sys.executable, "-c", f"import os; os.setuid({OTHER_USER})"]
    return subprocess.run(command, capture_output=True).returncode == 0


NEEDS = {
    "another_user": Need(can_change_user, "run the tests as root, as in a container"),
    "cc": Need(lambda: shutil.which("cc"), "apt install gcc"),
    "chromium": Need(lambda: CHROMIUM, "apt install chromium"),
    "git": Need(lambda: shutil.which("git"), "apt install git"),
    "namespaces": Need(
        can_make_a_network,
        "apt install iproute2, and allow user namespaces, so that `unshare -rn ip link` works",
    ),
    "openssl": Need(lambda: shutil.which("openssl"), "apt install openssl"),
    "plugins": Need(has_plugins, ".venv/bin/pip install --group plugins"),
    "postgresql": Need(lambda: INITDB, "apt install postgresql"),
    "pytest9": Need(lambda: pytest.version_tuple >= (9,), ".venv/bin/pip install -U pytest"),
}


@functools.cache
def is_met(name):
    return bool(NEEDS[name].is_met())


def unmet(item):
    """Return the names in a test's `needs` markers that this machine lacks."""
    names = {name for marker in item.iter_markers("needs") for name in marker.args}
    return sorted(name for name in names if not is_met(name))
