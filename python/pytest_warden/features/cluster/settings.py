"""The flags of a run on a cluster, read and checked."""

from __future__ import annotations

import dataclasses
import shlex

import pytest

from pytest_warden.config.values import SECONDS, SWITCH, TEXT, Sources, first

_DEFAULT_TIMEOUT = 30.0
# A heartbeat is sent every half second, and a node gives up at two thirds of the timeout.
_MIN_TIMEOUT = 3.0
_PATTERNS = ("patterns with spaces between them, quoted as in a shell", shlex.split)
_LOCAL_ONLY = {
    "--pdb": "usepdb",
    "--trace": None,
    "--stepwise": None,
    "--warden-debug": None,
    "--warden-debug-from-start": None,
    "--warden-shard": None,
}


@dataclasses.dataclass(frozen=True)
class Cluster:
    """The scheduler to connect to, and how to use its workers."""

    address: str
    timeout: float
    # -n as the user gave it, for each node to work out.
    workers: str | None
    # Patterns as in .gitignore.
    include: list[str]
    exclude: list[str]


def read(given: Sources) -> Cluster | None:
    address = first(TEXT, *given.own("cluster"))
    if address is None:
        return None
    _check_address(address, bool(first(SWITCH, *given.own("cluster-allow-tcp"))))
    for flag, dest in _LOCAL_ONLY.items():
        if given.flag(flag, dest)[1]:
            raise pytest.UsageError(f"{flag} does not work with --warden-cluster")
    timeout = first(SECONDS, *given.own("cluster-timeout"))
    return Cluster(
        address,
        _DEFAULT_TIMEOUT if timeout is None else min(max(timeout, _MIN_TIMEOUT), 1e6),
        first(TEXT, given.flag("--numprocesses"), given.ini("warden_numprocesses")),
        _patterns(given, "cluster-include"),
        _patterns(given, "cluster-exclude"),
    )


def _patterns(given: Sources, name: str) -> list[str]:
    """The ini key's and then the flag's, because a later pattern overrides an earlier one."""
    return [each for source in given.own(name)[::-1] for each in first(_PATTERNS, source) or ()]


def _check_address(address: str, allow_tcp: bool) -> None:
    import importlib.util
    import ipaddress
    from urllib.parse import urlsplit

    try:
        parts = urlsplit(address if "://" in address else f"tcp://{address}")
        if (
            parts.scheme not in ("tcp", "tls")
            or not (parts.hostname and parts.port)
            or parts.username
        ):
            raise ValueError
    except ValueError:
        text = f"--warden-cluster takes tls://HOST:PORT or tcp://HOST:PORT, not {address!r}"
        raise pytest.UsageError(text) from None
    try:
        is_loopback = ipaddress.ip_address(parts.hostname).is_loopback
    except ValueError:
        is_loopback = parts.hostname == "localhost"
    if parts.scheme == "tcp" and not (is_loopback or allow_tcp):
        raise pytest.UsageError(
            f"--warden-cluster: plain TCP would send the project to {parts.hostname} unencrypted, "
            "and let it answer with anything. Use tls://, or pass --warden-cluster-allow-tcp"
        )
    if not importlib.util.find_spec("distributed"):
        raise pytest.UsageError("--warden-cluster needs Dask: pip install distributed")
