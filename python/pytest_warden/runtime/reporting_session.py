"""A pytest session that only reports stored results, and needs nothing of their project."""

from __future__ import annotations

import os

import pytest


class _RerunStatus:
    """Shows reruns as pytest-rerunfailures does, since that plugin may not be installed here."""

    @pytest.hookimpl(tryfirst=True)
    def pytest_report_teststatus(self, report: pytest.TestReport) -> tuple[str, str, str] | None:
        return ("rerun", "R", "RERUN") if str(report.outcome) == "rerun" else None


def run(plugin: object, args: list[str]) -> int:
    """Runs an isolated session in which ``plugin`` replaces collection and the test loop."""
    for name in ("PYTEST_ADDOPTS", "PYTEST_PLUGINS"):
        os.environ.pop(name, None)
    os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    isolated = ["-c", os.devnull, "--rootdir=.", "--noconftest", "-pno:cacheprovider", "-pwarden"]
    return pytest.main([*isolated, *args], [_RerunStatus(), plugin])
