import contextlib
import sqlite3
import subprocess

import pytest

HISTORY = ".pytest_warden/history.sqlite3"
FLAKY = """
    def test_flaky():
        if noted("crash"): os._exit(1)
        assert not noted("fail")
    def test_steady(): pass
"""


def outcomes(file):
    with contextlib.closing(sqlite3.connect(file)) as db:
        rows = db.execute("SELECT id, samples FROM tests")
        return {
            nodeid.decode().partition("::")[2]: samples[::5].decode() for nodeid, samples in rows
        }


def play(project, record, *args):
    for letter in record:
        project.forget_notes()
        if letter != "P":
            project.write({"F": "fail.notes", "C": "crash.notes"}[letter], "true\n")
        result = project.run(*args)
    return result


@pytest.mark.needs("git")
def test_history_is_kept_out_of_git(project):
    subprocess.run(["git", "init", "-q"], cwd=project.path, check=True)
    play(project.tests(FLAKY), "PFC")
    assert outcomes(project.path / HISTORY) == {"test_flaky": "FFP", "test_steady": "PPP"}
    assert b"warden" not in subprocess.check_output(["git", "status", "-s"], cwd=project.path)


@pytest.mark.quick
def test_two_runs_at_once(project):
    project.tests("def test_a(): note('in'); wait_for('in', 2)")
    for run in [project.start(), project.start()]:
        assert "warning" not in run.wait(survivors=True).expect("1 passed").out
    assert outcomes(project.path / HISTORY) == {"test_a": "PP"}


@pytest.mark.parametrize("kind", ["corrupt", "another program's"])
def test_a_file_that_is_not_ours_is_left_alone(project, kind):
    file = project.tests(FLAKY).write(HISTORY, "not a database" * 99).path / HISTORY
    if kind != "corrupt":
        file.unlink()
        with contextlib.closing(sqlite3.connect(file)) as db:
            db.executescript("CREATE TABLE test_runs (id); INSERT INTO test_runs VALUES (1)")
    before = file.read_bytes()
    assert project.run("-q").expect("2 passed").out.count("warden: warning") == 1
    project.run().expect("2 passed")
    assert file.read_bytes() == before
    assert outcomes(file.with_suffix(".warden.sqlite3"))["test_steady"] == "PP"


def test_a_locked_history_costs_one_warning(project):
    project.tests(FLAKY).run()
    with contextlib.closing(sqlite3.connect(project.path / HISTORY)) as db:
        db.execute("BEGIN EXCLUSIVE")
        assert project.run().expect("2 passed", "locked").out.count("warden: warning") == 1


@pytest.mark.parametrize("path", ["/proc/nowhere/history", "/dev/full", "."])
def test_a_history_that_cannot_be_written_costs_one_warning(project, path):
    result = project.tests(FLAKY).run(f"--warden-history-db={path}").expect("2 passed")
    assert result.out.count("warden: warning") == 1


@pytest.mark.parametrize("last", "FC")
def test_a_flaky_test_is_quarantined_and_its_true_outcome_recorded(project, last):
    result = play(project.tests(FLAKY), "PFP" + last, "--warden-quarantine-flaky", "-x")
    result.expect("1 passed, 1 xfailed", "test_flaky: 2 passed, 1 failed before this run (PFP")
    assert outcomes(project.path / HISTORY)["test_flaky"] == "FPFP"


@pytest.mark.parametrize("record", ["PPF", "FF", "PFFFF"])
def test_a_new_or_a_lasting_failure_is_not_quarantined(project, record):
    play(project.tests(FLAKY), record, "--warden-quarantine-flaky").expect("1 failed, 1 passed")


def test_quarantine_is_off_by_default(project):
    play(project.tests(FLAKY), "PFPF").expect("1 failed, 1 passed")
