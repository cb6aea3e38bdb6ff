"""The `project` fixture, and the hooks behind the markers that pyproject.toml lists."""

import collections
import os
import signal
import sys
from pathlib import Path

import pytest

pytest.register_assert_rewrite("editors", "harness", "reports", "terminals")

from harness import Project, adopt_orphans  # noqa: E402
from needs import NEEDS, unmet  # noqa: E402

IS_CI = bool(os.environ.get("CI"))
SKIP_PREFIX = "this machine lacks "

# The other tests fork, read /proc or send POSIX signals.
if sys.platform != "linux":
    collect_ignore = [path for path in Path(__file__).parent.iterdir() if path.name != "portable"]


def pytest_configure():
    adopt_orphans()
    # A background job ignores Ctrl-C and nohup ignores hang-ups. Every run would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    if sys.platform != "win32":
        signal.signal(signal.SIGHUP, signal.SIG_DFL)


def pytest_generate_tests(metafunc):
    if marker := metafunc.definition.get_closest_marker("start_methods"):
        metafunc.parametrize("start_method", marker.args)


def pytest_collection_modifyitems(items):
    """A test's cases take turns at the start methods, since each with each would double its time."""
    cases = collections.defaultdict(lambda: collections.defaultdict(list))
    for item in items:
        others = dict(item.callspec.params) if item.get_closest_marker("start_methods") else {}
        if others.pop("start_method", None) and others:
            cases[item.function][repr(others)].append(item)
    left_out = {
        item
        for of_function in cases.values()
        for turn, same in enumerate(of_function.values())
        for item in same
        if item is not same[turn % len(same)]
    }
    items[:] = [item for item in items if item not in left_out]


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


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    """Skip a test whose needs are not met. CI must run everything, so there the test fails."""
    if names := unmet(item):
        reason = SKIP_PREFIX + ", ".join(names)
        if IS_CI:
            pytest.fail(reason, pytrace=False)
        pytest.skip(reason)


def pytest_sessionfinish(session):
    """Fail a run in CI that skipped a test for any other reason."""
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if IS_CI and reporter and reporter.stats.get("skipped"):
        session.exitstatus = session.exitstatus or pytest.ExitCode.TESTS_FAILED


def pytest_terminal_summary(terminalreporter):
    """Say which tests were left out, for want of what, and how to run them."""
    write = terminalreporter.write_line
    if sys.platform != "linux":
        write("Only tests/portable was run. The other tests need Linux.")
    skipped = terminalreporter.stats.get("skipped", [])
    if IS_CI and skipped:
        write("CI is set, so these skips fail the run:", red=True)
        for report in skipped:
            write(f"  {report.nodeid}: {report.longrepr[2]}")

    folders_by_need = collections.defaultdict(list)
    for report in skipped:
        if names := report.longrepr[2].partition(SKIP_PREFIX)[2]:
            for name in names.split(", "):
                folders_by_need[name].append(Path(report.fspath).parent.as_posix())
    if not folders_by_need:
        return
    terminalreporter.section("tests left out", yellow=True)
    for name, folders in sorted(folders_by_need.items()):
        write(f"{len(folders)} test(s) need {name}, in {', '.join(sorted(set(folders)))}")
        write(f"  To get it: {NEEDS[name].how_to_get}")
    write("Then run them with: python3 tools/dev.py test -m needs")
