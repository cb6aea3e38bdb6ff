"""Files that an earlier version wrote must open whole in this one.

The files in f61fc91/ were written by that commit's own code, with Python 3.11, pytest 9.2 and
pytest-rerunfailures 16.7: `record.sh PYTHON FOLDER` ran suite.py in /tmp/project. Never edit them
or record them again. When a format changes, record another folder beside that one.

shards-v2/ has the shard files that record.sh wrote for the same suite when version 2 was new.
"""

import contextlib
import json
import shutil
import sqlite3
from pathlib import Path

import jsonschema
import pytest
from reports import JSON, SCHEMA, read_report

# The recorded suite uses the subtests fixture.
pytestmark = [pytest.mark.needs("pytest9"), pytest.mark.quick]

STORED = Path(__file__).with_name("f61fc91")
HISTORY = ".pytest_warden/history.sqlite3"
MERGED_COUNTS = (
    "5 failed, 10 passed, 1 skipped, 1 xfailed, 1 xpassed, 2 warnings, 1 error, "
    "1 subtests passed, 1 rerun"
)
# The JUnit outcome of each test that did not pass.
NOT_PASSED = {
    "test_crashes": "failure",
    "test_errs": "error",
    "test_fails": "failure",
    "test_hangs": "failure",
    "test_skips": "skipped",
    "test_subtests": "failure",
    "test_xfails": "skipped",
}


@pytest.fixture
def project(project):
    """The project that the stored files were recorded from."""
    shutil.copy(STORED / "suite.py", project.path / "test_suite.py")
    project.plugins.append("rerunfailures")
    return project


def load(file):
    return json.loads(file.read_bytes())


def samples(history):
    """Return each row's samples, newest first, in the format that docs/scheduling.md gives."""
    with contextlib.closing(sqlite3.connect(history)) as db:
        return {
            (table, key): [packed[start : start + 5] for start in range(0, len(packed), 5)]
            for table in ("tests", "fixtures")
            for key, packed in db.execute(f"SELECT id, samples FROM {table}")
        }


def key_paths(value, path=""):
    """Return the path of every key in a JSON value, such as `.tests[].nodeid`."""
    if isinstance(value, list):
        return {found for item in value for found in key_paths(item, f"{path}[]")}
    if isinstance(value, dict):
        below = (key_paths(item, f"{path}.{key}") for key, item in value.items())
        return {f"{path}.{key}" for key in value}.union(*below)
    return set()


def merge(project, *shards):
    outputs = [f"--junitxml={project.junit_file}", "--timings=timings.json", JSON]
    return project.python("-m", "pytest_warden", "merge", *shards, *outputs)


def assert_whole_run(project, merged):
    causes = ["Timeout: the test exceeded 2s", "exit code 3", "KeyError: 41"]
    merged.expect(MERGED_COUNTS, *causes, "an old call", "to stdout", "to the log")
    nodeids = load(STORED / "timings.json").keys()
    names = [nodeid.partition("::")[2] for nodeid in nodeids]
    assert dict(merged.cases) == {name: NOT_PASSED.get(name, "passed") for name in names}
    properties = {item.get("name"): item.get("value") for item in merged.junit.iter("property")}
    assert properties.items() >= {"build": "7", "ticket": "T-1"}.items()
    assert load(project.path / "timings.json").keys() == nodeids
    assert {test["nodeid"] for test in read_report(project)["tests"]} == nodeids


def test_an_old_history_quarantines_its_flaky_test_and_keeps_every_sample(project):
    history = project.path / HISTORY
    history.parent.mkdir()
    shutil.copy(STORED / "history.sqlite3", history)
    before = samples(history)
    project.env["FLAKY_FAILS"] = "1"

    result = project.run("--warden-quarantine-flaky", "-k", "not hangs")

    assert "test_flaky: 2 passed, 1 failed before this run (PFP" in result.out
    assert dict(result.cases)["test_flaky"] == "skipped"
    assert "warden: warning" not in result.out
    after = samples(history)
    assert {key: after[key][-3:] for key in before} == before
    # The new samples went to the old rows, so each test is still known by its stored id.
    # A pass on a rerun adds two.
    assert sorted(len(after[key]) for key in after if key[0] == "tests") == [4] * 16 + [5]


def test_old_shards_merge(project):
    assert_whole_run(project, merge(project, STORED / "shard-1.jsonl", STORED / "shard-2.jsonl"))
    assert load(project.path / "timings.json") == load(STORED / "timings.json")


def test_shards_of_version_2_merge(project):
    assert_whole_run(project, merge(project, STORED.with_name("shards-v2")))


@pytest.mark.parametrize(("old", "new"), [(1, 2), (2, 1)])
def test_an_old_shard_merges_with_a_new_one(project, old, new):
    project.run(f"--warden-shard={new}/2", "--warden-shard-results=new.jsonl")
    assert_whole_run(project, merge(project, STORED / f"shard-{old}.jsonl", "new.jsonl"))


def test_old_timings_balance_the_shards(project):
    result = project.run("--warden-shard=1/2", f"--warden-timings={STORED / 'timings.json'}")
    assert result.cases == [("test_hangs", "failure")]


def test_an_old_report_fits_the_schema():
    jsonschema.validate(load(STORED / "report.json"), SCHEMA)


def test_a_new_report_and_new_snapshots_have_every_key_of_the_old_ones(project):
    project.run("-n2", JSON, "--warden-snapshots=snapshots")

    missing = key_paths(load(STORED / "report.json")) - key_paths(read_report(project))
    # Whether these lists have entries depends on the run's timing. The schema requires their keys.
    by_timing = (".underfill_windows[]", ".warden.advice[]", ".warden.idle_spans[]")
    assert {path for path in missing if not path.startswith(by_timing)} == set()

    def snapshot_keys(folder):
        return {
            (shot["test"], shot["kind"], shot["phase"], path)
            for shot in map(load, (folder / "snapshots").iterdir())
            for path in key_paths(shot)
        }

    assert snapshot_keys(STORED) - snapshot_keys(project.path) == set()
