"""Plugins that choose which tests run, or shuffle them, choose as in a plain run."""

import json
import re

import pytest

pytestmark = pytest.mark.needs("plugins")

NUMBERED = "@pytest.mark.parametrize('n', range(8))\ndef test_n(n): note('ran', n)"


def test_split_runs_one_group(project):
    project.plugins.append("pytest-split")
    durations = {f"test_it.py::test_n[{n}]": 5 if n == 7 else 1 for n in range(8)}
    project.tests(NUMBERED).write(".test_durations", json.dumps(durations))
    for workers in (1, 2):
        project.run(f"-n{workers}", "--splits=2", "--group=2")
        assert sorted(project.notes("ran")) == [6, 7]
        project.forget_notes()


def test_split_keeps_its_group_after_a_kill_while_it_stores_durations(project):
    project.plugins.append("pytest-split")
    project.tests(NUMBERED + "; n == 1 and hang()")
    for workers in ("-n1", "-n2"):
        result = project.run(workers, "--splits=2", "--group=1", "--store-durations", "--timeout=1")
        result.expect("1 failed, 3 passed, 4 deselected")
        assert len(json.loads((project.path / ".test_durations").read_text())) == 4
        (project.path / ".test_durations").unlink()


@pytest.mark.parametrize(
    ("plugin", "args"), [("randomly", []), ("random_order", ["--random-order"])]
)
def test_the_only_workers_replacement_has_the_seed_in_the_header(project, plugin, args):
    project.plugins.append(plugin)
    project.tests(f"""
        @pytest.mark.parametrize("n", range(2))
        def test_n(n, pytestconfig):
            note("seeds", str(pytestconfig.option.{plugin}_seed).removeprefix("default:"))
            os._exit(1)
    """)
    seed = re.search(r"-seed=(\d+)", project.run(*args).out)[1]
    assert project.notes("seeds") == [seed, seed]


def test_random_order_has_one_seed(project):
    project.plugins.append("random_order")
    result = project.tests(NUMBERED).run("-n2", "--random-order").expect("8 passed")
    seed = re.search(r"--random-order-seed=\d+", result.out)[0]
    project.forget_notes()
    project.plain(seed)
    project.run(seed).expect("8 passed", seed)
    assert project.notes("ran")[:8] == project.notes("ran")[8:]


@pytest.mark.parametrize("workers", [1, 2])
def test_testmon_runs_what_a_change_affects(project, workers):
    def run():
        result = project.run(f"-n{workers}", "--testmon")
        return [name for name, _ in result.cases], result.code

    project.plugins.append("pytest-testmon")
    project.write("first.py", "def f(): return 1").write("second.py", "def f(): return 2")
    project.tests("""
        import first, second
        def test_first(): assert first.f() == 1
        @pytest.mark.timeout(1, func_only=True)
        def test_fault(): eval(os.environ.get("FAULT", "0")); first.f()
        def test_second(): assert second.f() == 2
    """)
    assert run() == (["test_fault", "test_first", "test_second"], 0)
    assert run() == ([], 0)
    project.write("first.py", "def f(): return 1 + 0").env["FAULT"] = "hang_holding_the_gil()"
    assert run() == (["test_fault", "test_first"], 1)
    project.write("second.py", "def f(): return 2 + 0").env["FAULT"] = "0"
    assert {"test_fault", "test_second"} <= set(run()[0])
    assert run() == ([], 0)


def test_testmon_loses_no_test_to_a_kill_after_it_has_saved_some(project):
    project.plugins.append("pytest-testmon")
    project.conftest("import testmon.testmon_core as core; core.TEST_BATCH_SIZE = 2")
    project.tests(NUMBERED + "; n == 5 and os._exit(1)")
    project.run("--testmon").expect("1 failed, 7 passed")
    assert ("test_n[5]", "failure") in project.run("--testmon").cases
