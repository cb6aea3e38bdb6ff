"""Plugins that turn themselves off under xdist work with one worker, and say so with several."""

import json
import re

import pytest

pytestmark = pytest.mark.needs("plugins")

SNAPSHOTS = """
    from inline_snapshot import snapshot
    def test_created(): assert 1 == snapshot()
    def test_fixed(): assert "x" == snapshot("y")
    def test_kept(): assert 3 == snapshot(3)
"""
BENCHMARKS = """
    def test_sum(benchmark): benchmark.pedantic(sum, args=(range(100),), rounds=5)
    @pytest.mark.timeout(0.5, func_only=True)
    def test_fault(): eval(os.environ.get("FAULT", "0"))
    def test_max(benchmark): benchmark.pedantic(max, args=(range(100),), rounds=3)
"""


def test_benchmark(project):
    def rounds():
        benchmarks = json.loads((project.path / "times.json").read_text())["benchmarks"]
        (project.path / "times.json").unlink()
        return {benchmark["name"]: benchmark["stats"]["rounds"] for benchmark in benchmarks}

    project.plugins.append("benchmark")
    project.tests(BENCHMARKS)
    args = ["--benchmark-json=times.json", "--benchmark-autosave"]
    for fault in ("hang()", "os._exit(1)", "0"):
        project.env["FAULT"] = fault
        result = project.run(*args)
        assert re.findall(r"benchmark: (\d+) tests", result.out) == ["2"]
        assert rounds() == {"test_sum": 5, "test_max": 3}
    assert len(list(project.path.glob(".benchmarks/*/*.json"))) == 3
    result = project.run("-n2")
    assert (result.code, "benchmark: 2 tests" in result.out) == (0, False)
    assert "Benchmarks are automatically disabled" in result.out


def test_inline_snapshot(project):
    def rewrite(run):
        result = run("--inline-snapshot=create,fix")
        return result.counts, result.code, (project.path / "test_it.py").read_text()

    project.plugins.append("inline_snapshot")
    expected = rewrite(project.tests(SNAPSHOTS).plain)
    assert 'snapshot("y")' not in expected[2]
    assert "snapshot(1)" in expected[2]
    assert rewrite(project.tests(SNAPSHOTS).run) == expected
    project.run("-n2").expect("3 passed", "inline-snapshot was disabled")
    refused = project.run("-n2", "--inline-snapshot=fix")
    assert (refused.code, "cannot be combined with xdist" in refused.out) == (4, True)
