"""What a run with --warden-changed imports and says, and how it works with other features."""

import pytest


@pytest.fixture
def suite(changed):
    changed.project.write("pytest.ini", "[pytest]\nwarden_changed_ignore = *.notes")
    changed.write(lib="def one(): return 1\ndef two(): return 2\n", conftest="import lib")
    for name in ("one", "two"):
        changed.project.write(
            f"test_{name}.py",
            f"""
            import lib
            @pytest.mark.parametrize("n", "ab", ids=lambda n: note("imported", "{name}") or n)
            def test_{name}(n): assert lib.{name}()
        """,
        )
    return changed


@pytest.mark.start_methods("fork", "spawn")
def test_only_the_files_with_chosen_tests_are_imported(suite):
    suite.run("-n2")
    suite.result.expect("4 passed", "warden: all 4 tests chosen, because there is no record yet")
    suite.project.forget_notes()
    suite.run("-n2")
    suite.result.expect("4 deselected", "0 tests chosen, 4 unaffected and not run, which saves")
    assert suite.project.notes("imported") == []
    suite.edit("lib.py", "return 2", "return 3").run("-n2", "--tb=short", "-rs")
    suite.result.expect(
        "2 passed, 2 deselected",
        "collected 4 items / 2 deselected / 2 selected",
        "test_two.py::test_two[a]: lib.py::two changed",
    )
    assert set(suite.project.notes("imported")) == {"two"}
    assert suite.write(test_new="def test_new(): pass").run("-n2") == {"new"}


@pytest.mark.parametrize(("seconds", "workers"), [(0, "1"), (0.3, "2")])
def test_tests_that_take_little_time_get_one_worker(changed, seconds, workers):
    changed.project.write("pytest.ini", "[pytest]\nwarden_changed_ignore = *.notes").tests(f"""
        @pytest.mark.warden_always
        @pytest.mark.parametrize("n", "ab")
        def test_it(n):
            time.sleep({seconds})
            note("workers", os.environ["PYTEST_XDIST_WORKER_COUNT"])
    """)
    for _ in range(2):
        changed.run("-n2")
    assert changed.project.notes("workers") == ["2", "2", workers, workers]


def test_collect_only_lists_what_would_run(suite):
    suite.run()
    suite.edit("lib.py", "return 2", "return 3")
    out = suite.project.run("--collect-only", "-q").out
    assert "2/4 tests collected (2 deselected)" in out
    assert "test_two[b]: lib.py::two changed" in out
    assert suite.run("-k", "nothing") == set()
    assert suite.result.code == pytest.ExitCode.NO_TESTS_COLLECTED


def test_a_group_runs_whole(changed):
    changed.project.tests("""
        @pytest.mark.warden_group("g")
        def test_first(): pass
        @pytest.mark.warden_group("g")
        def test_second(): assert 1
        def test_other(): pass
    """)
    changed.run("-n2", "--dist=loadgroup")
    changed.edit("test_it.py", "assert 1", "assert 2")
    assert changed.run("-n2", "--dist=loadgroup") == {"first", "second"}


def test_coverage_is_always_of_the_whole_suite(suite):
    suite.project.plugins.append("pytest_cov")
    for _ in range(2):
        suite.run("--cov=lib")
        suite.result.expect("4 passed", "all tests were chosen, since coverage is measured", "100%")
    assert suite.edit("lib.py", "return 2", "return 3").run() == {"two[a]", "two[b]"}


def test_shards_merge_without_their_unaffected_tests(suite):
    def run_shards():
        suite.project.forget_notes()
        return {test for k in (1, 2) for test in suite.run(f"--warden-shard={k}/2")}

    def merge():
        return suite.project.python("-m", "pytest_warden", "merge", ".", "--timings=../times.json")

    assert len(run_shards()) == 4
    merge().expect("4 passed")
    suite.edit("lib.py", "return 2", "return 3")
    assert run_shards() == {"two[a]", "two[b]"}
    merge().expect("2 passed, 2 deselected", "2 test(s) were unaffected")
    assert (suite.project.path.parent / "times.json").read_text().count("::") == 4


def test_watch_mode_runs_the_affected_tests_first(suite):
    run = suite.project.start("--warden-watch")
    run.read_until("4 passed")
    run.read_until("watching")
    before = len(run.so_far)
    suite.edit("lib.py", "return 2", "return 0")
    run.read_until("2 failed, 2 passed")
    out = run.so_far[before:]
    assert out.index("test_two[b]") < out.index("affected tests are done: 2 of 2 failed")
    assert out.index("affected tests are done") < out.index("test_one[a]")
    run.process.terminate()
    run.wait()


def test_a_bad_pattern_or_marker_is_a_usage_error(changed):
    changed.project.tests("@pytest.mark.warden_depends(1)\ndef test_a(): pass")
    for args, text in [
        (["--warden-changed-ignore=[a"], "unclosed character"),
        ([], "test_a: @pytest"),
    ]:
        result = changed.project.run(*args)
        assert result.code == pytest.ExitCode.USAGE_ERROR
        assert text in result.out
