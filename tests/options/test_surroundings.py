"""Odd or exhausted surroundings give a result or a hint, and no traceback. Also the debug log."""

import os
import resource
import sys

import pytest
from harness import Run

TWELVE_TESTS = """
    @pytest.mark.parametrize("n", range(12))
    def test_a(n): pass
"""


def expect_hint(result, hint):
    assert result.code == pytest.ExitCode.USAGE_ERROR
    assert f"hint: {hint}" in result.out
    assert "Traceback" not in result.out


@pytest.mark.start_methods("fork", "spawn")
def test_a_temporary_folder_whose_name_is_not_utf_8(project):
    folder = os.path.join(project.env["TMPDIR"], os.fsdecode(b"\xff"))
    os.mkdir(folder)
    project.env["TMPDIR"] = folder
    project.tests("def test_a(tmp_path): pass\ndef test_b(): os._exit(1)")
    project.run("-n2").expect("1 failed, 1 passed")
    assert not [name for name in os.listdir(folder) if name.startswith("pytest-warden")]


def test_too_few_descriptors(project):
    def limit():
        resource.setrlimit(resource.RLIMIT_NOFILE, (32, 32))

    expect_hint(project.tests(TWELVE_TESTS).run("-n12", preexec_fn=limit), "raise the limit")


@pytest.mark.needs("namespaces")
@pytest.mark.parametrize("size", ["size=4k", "size=12k", "nr_inodes=6"])
def test_a_full_temporary_folder(project, size):
    mount = f'mount -t tmpfs -o {size} none "$TMPDIR" && exec "$@"'
    pytest_command = [sys.executable, "-m", "pytest", *project.arguments("-n2")]
    command = ["unshare", "--map-root-user", "--mount", "sh", "-c", mount, "sh", *pytest_command]
    expect_hint(Run(project.tests(TWELVE_TESTS), command).wait(), "free some space")


@pytest.mark.start_methods("auto", "spawn")
def test_the_debug_log_follows_a_timeout_and_holds_no_output(project):
    project.env["PYTEST_WARDEN_LOG"] = "warden.log"
    project.tests("""
        @pytest.mark.timeout(1)
        def test_a():
            print("private" + "output")
            hang()
    """)
    project.run().expect("1 failed")
    log = (project.path / "warden.log").read_text()
    steps = ["launch:", "TestStarted", "terminating", "WorkerLost", "CloseLostAttempt", "Ended"]
    assert sorted(steps, key=log.index) == steps
    assert "privateoutput" not in log


def test_a_debug_log_that_cannot_be_written(project):
    project.env["PYTEST_WARDEN_LOG"] = "no/such/folder/warden.log"
    expect_hint(project.run(), "set PYTEST_WARDEN_LOG")
