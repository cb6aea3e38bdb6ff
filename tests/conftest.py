import os
import signal
import sys

import pytest

pytest.register_assert_rewrite("editors", "harness", "reports", "terminals")

from harness import Project, adopt_orphans  # noqa: E402


def pytest_configure():
    adopt_orphans()
    # A background job ignores Ctrl-C, and would pass that on to every run.
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture
def project(tmp_path):
    """An empty project, run with the default start method."""
    made = Project(tmp_path / "project")
    yield made
    made.clean_up()


@pytest.fixture(params=["fork", "spawn"] if sys.platform == "linux" else ["spawn"])
def both(project, request):
    """The same, once for each start method."""
    project.warden_args.append(f"--warden-start={request.param}")
    return project


def pytest_sessionfinish(session):
    """CI installs everything, so a skip there means that something is missing."""
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if os.environ.get("CI") and reporter and reporter.stats.get("skipped"):
        session.exitstatus = session.exitstatus or pytest.ExitCode.TESTS_FAILED
