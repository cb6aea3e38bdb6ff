import os
import signal

import pytest

pytest.register_assert_rewrite("editors", "harness", "reports", "terminals")

from harness import Project, adopt_orphans  # noqa: E402


def pytest_configure():
    adopt_orphans()
    # A background job ignores Ctrl-C, and would pass that on to every run.
    signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_generate_tests(metafunc):
    if marker := metafunc.definition.get_closest_marker("start_methods"):
        metafunc.parametrize("start_method", marker.args)


@pytest.fixture
def start_method():
    """The value of --warden-start. None, unless the test has the marker `start_methods`."""


@pytest.fixture
def project(tmp_path, start_method):
    """An empty `harness.Project`."""
    project = Project(tmp_path / "project")
    if start_method:
        project.warden_args.append(f"--warden-start={start_method}")
    yield project
    project.clean_up()


@pytest.fixture(params=["fork", "spawn"])
def both(project, request):
    """Deprecated: take `project`, and mark the test with `start_methods("fork", "spawn")`."""
    project.warden_args.append(f"--warden-start={request.param}")
    return project


def pytest_sessionfinish(session):
    """CI installs everything, so a skip there means that something is missing."""
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if os.environ.get("CI") and reporter and reporter.stats.get("skipped"):
        session.exitstatus = session.exitstatus or pytest.ExitCode.TESTS_FAILED
