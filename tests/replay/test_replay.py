"""The record of a run, and running it again."""

import json
import shutil
from pathlib import Path

import pytest

NOTING = """
    @pytest.mark.parametrize("n", range(6))
    def test_it(n, request):
        note("ran", [worker(), request.node.nodeid, hash("text")])
        time.sleep(0.01 * (n % 3))
"""


def records(project):
    return sorted((project.path / ".pytest_warden/runs").iterdir())


def by_worker(project):
    """Each worker's tests with their hash of a text, and then forget them."""
    ran = {}
    for worker, *rest in project.notes("ran"):
        ran.setdefault(worker, []).append(rest)
    project.forget_notes()
    return ran


@pytest.fixture
def three_files(project):
    for name in "abc":
        project.write(f"test_{name}.py", NOTING)
    return project


@pytest.mark.quick
@pytest.mark.start_methods("auto", "spawn")
@pytest.mark.interpreter
def test_a_replay_has_the_same_workers_order_and_hashes(three_files, replay):
    three_files.run("-n3", "--warden-work-stealing", "--warden-chunk-size=2")
    recorded = by_worker(three_files)
    replay().expect("18 passed", "replayed 18 test(s)", "with the recorded outcomes")
    assert by_worker(three_files) == recorded
    assert len(records(three_files)) == 1

    # A worker that starts late may have had its tests stolen.
    busiest, tests = max(recorded.items(), key=lambda pair: len(pair[1]))
    result = replay(f"--worker={busiest}", f"--until={tests[1][0]}")
    result.expect("2 passed, 16 deselected")
    assert by_worker(three_files) == {busiest: tests[:2]}
    assert "no longer" not in result.out


def test_a_shards_record_replays_in_another_folder_and_names_what_changed(
    three_files, replay, tmp_path
):
    project = three_files
    project.run("-n2", "--warden-shard=1/2", "--warden-record=../ci.json", project.path)
    recorded = {test for tests in by_worker(project).values() for test, _ in tests}
    project.path = Path(shutil.move(project.path, tmp_path / "elsewhere"))
    project.env["PYTHONPATH"] = str(project.path)
    file = project.path / min(recorded).partition("::")[0]
    file.write_text(file.read_text().replace("test_it", "test_its"))
    result = replay("../ci.json")
    kept = {test for test in recorded if not test.startswith(file.name)}
    assert {test for tests in by_worker(project).values() for test, _ in tests} == kept
    assert (
        f"is no longer collected; the most similar is {min(recorded).replace('_it', '_its')}"
        in result.out
    )


def test_locks_crashes_and_failures_repeat(project, replay):
    project.tests("""
        @pytest.mark.warden_lock("folder")
        @pytest.mark.parametrize("n", range(6))
        def test_locked(n):
            os.mkdir("held"); time.sleep(0.02); os.rmdir("held")
        def test_crashes(): os._exit(1)
        def test_fails(): assert os.path.exists("mended")
        def test_last(): pass
    """)
    project.run("-n2", "--timeout=20").expect("2 failed, 7 passed")
    replay().expect("2 failed, 7 passed", "with the recorded outcomes")
    project.write("mended", "")
    replay().expect("1 failed, 8 passed", "test_it.py::test_fails: failed then, passed now")


def test_one_worker_with_pdb_and_lf(project, replay):
    project.tests("def test_a(): note('ran', worker())\ndef test_b(): assert 0")
    project.run("--lf")
    result = replay("--pdb")
    assert "(Pdb)" in result.out
    assert project.notes("ran") == ["only", "only"]


@pytest.mark.needs("plugins")
def test_plugins_seeds_are_kept(project, replay):
    project.plugins.append("randomly")
    project.tests("import random\ndef test_a(): note('drawn', random.random())\ndef test_b(): pass")
    project.run("-n2")
    replay().expect("2 passed")
    first, second = project.notes("drawn")
    assert first == second


def test_records_are_few_and_have_no_secrets(project, replay):
    project.env["API_TOKEN"] = "hunter2-in-a-variable"
    project.conftest("def pytest_addoption(parser): parser.addoption('--db-password')")
    project.tests(
        "@pytest.mark.parametrize('key', [os.environ['API_TOKEN']])\ndef test_a(key): pass"
    )
    for number in range(12):
        project.write(f".pytest_warden/runs/run-2020{number:04}Z-0.json", "")
    project.write(".pytest_warden/runs/mine.json", "").run("--db-password", "hunter2-in-a-flag")
    assert len(records(project)) == 11
    assert "hunter2" not in records(project)[-1].read_text()
    replay().expect("1 passed", "--db-password had a secret, and is left out")


def test_bad_records_and_names_get_a_clear_error(project, replay):
    assert "no run has left a record" in replay().out
    project.tests("def test_a(): pass").run()
    whole = json.loads(records(project)[0].read_bytes())
    for content, args, text in [
        (json.dumps(whole)[:-9], [], "is not the record of a run, or is cut short"),
        (json.dumps(whole | {"version": 2}), [], "is from a newer pytest-warden"),
        (json.dumps(whole | {"workers": [{"tests": [[1]]}]}), [], "is damaged"),
        (json.dumps(whole), ["--worker=7"], "has no worker gw7, only gw0"),
        (json.dumps(whole), ["--until=test_a"], "the most similar is test_it.py::test_a"),
    ]:
        project.write("record.json", content)
        result = replay("record.json", *args)
        assert (result.code, text in result.out) == (pytest.ExitCode.USAGE_ERROR, True)


def test_a_record_of_version_1_replays(project, replay):
    project.tests("def test_a(): note('ran', worker())\ndef test_b(): note('ran', worker())")
    replay(Path(__file__).with_name("version-1.json")).expect("2 passed", "Python was 3.0.0")
    assert project.notes("ran") == ["gw1", "gw0"]


def test_only_a_failure_of_a_test_that_has_passed_points_to_explain(project):
    project.tests(
        "@pytest.mark.parametrize('n', ['a b'])\ndef test_a(n): assert os.path.exists('ok')"
    )
    assert "explain" not in project.run().out
    project.write("ok", "").run()
    (project.path / "ok").unlink()
    project.run().expect("1 failed", "pytest-warden explain 'test_it.py::test_a[a b]'\n")
