"""The concurrency report beside the plugins that bear on it."""

import json
import sys

import pytest
from reports import JSON, attempts, read_report

pytestmark = pytest.mark.needs("plugins")

COOPERATIVE = """
    import asyncio
    @pytest.mark.asyncio_cooperative
    @pytest.mark.parametrize("n", range(6))
    async def test_waits(n): await asyncio.sleep(0.2)
"""


@pytest.mark.parametrize("warden", [False, True])
def test_each_rerun_is_an_attempt(project, warden):
    project.plugins.append("rerunfailures")
    project.tests("def test_a(): note('in'); assert len(noted('in')) == 3")
    project.run(JSON, "--reruns=2", warden=warden)
    tests = read_report(project)["tests"]
    assert [(test["attempt"], test["outcome"]) for test in tests] == [
        (1, "rerun"),
        (2, "rerun"),
        (3, "passed"),
    ]


def test_a_rerun_on_another_worker_is_numbered_both_ways(project):
    project.plugins.append("rerunfailures")
    project.tests("def test_a(): note('in'); len(noted('in')) == 2 or os._exit(1)")
    project.run(JSON, "--reruns=1")
    tests = read_report(project)["tests"]
    assert [(t["attempt"], t["attempt_in_run"], t["outcome"]) for t in tests] == [
        (1, 1, "failed"),
        (1, 2, "passed"),
    ]


def test_a_timeout_of_pytest_timeout_is_told_from_a_failure(project):
    project.plugins.append("timeout")
    project.tests("@pytest.mark.timeout(0.1)\ndef test_a(): hang()\ndef test_b(): assert False")
    project.plain(JSON).expect("2 failed", "Timeouts:")
    assert [test.get("ended_by") for test in read_report(project)["tests"]] == ["timeout", None]


def test_cooperative_tasks_are_the_slots(project):
    project.plugins.append("asyncio-cooperative")
    project.tests(COOPERATIVE).plain(JSON, "--max-asyncio-tasks=3").expect("6 passed")
    report = read_report(project)
    assert list(report["target"].values()) == [3, 3, "pytest-asyncio-cooperative", "detected"]
    assert report["summary"]["peak_active_tests"] == 3


@pytest.mark.parametrize("warden", [False, True])
def test_cooperative_merely_installed_changes_nothing(project, warden):
    project.plugins.append("asyncio-cooperative")
    project.tests("def test_a(): note('ran')").run(JSON, warden=warden).expect("1 passed")
    assert (read_report(project)["target"]["configured"], project.notes("ran")) == (1, [True])


def test_cooperative_tests_are_refused_under_warden(project):
    project.plugins.append("asyncio-cooperative")
    result = project.tests(COOPERATIVE).run()
    assert result.code == 4
    assert "needs pytest-asyncio-cooperative" in result.out


if sys.version_info >= (3, 11):  # What pytest-poolwatch needs.

    @pytest.mark.parametrize("warden", [False, True])
    def test_with_poolwatch_installed_there_is_one_report(project, warden):
        project.plugins.append("poolwatch")
        result = project.tests("def test_a(): pass").run(JSON, warden=warden).expect("1 passed")
        assert result.out.count("PoolWatch summary") == 1
        assert attempts(read_report(project)) == [("test_a", "passed", False)]

    @pytest.mark.parametrize("parallel", [[], ["-n2"]])
    def test_the_figures_are_poolwatchs_own(project, parallel):
        project.plugins += ["xdist", "rerunfailures"]
        project.conftest("""
            def pytest_configure(config):
                from pathlib import Path
                from pytest_poolwatch import plugin, settings
                if not worker():
                    chosen = settings.Settings(
                        enabled=True, target=3, target_source="command_line", underfill_threshold=0.01,
                        json_path=Path("theirs.json"), html_path=None,
                    )
                    config.pluginmanager.register(plugin.PoolWatchPlugin(config, chosen))
        """).tests("""
            @pytest.mark.parametrize("n", range(12))
            def test_waits(n):
                time.sleep(n % 5 / 50)
                assert n % 4 or pytest.skip() if n == 4 else n % 4
        """)
        project.plain(
            JSON,
            "--poolwatch-target=3",
            "--poolwatch-underfill-threshold=0.01",
            "--reruns=1",
            *parallel,
        )
        ours, theirs = read_report(project), json.loads((project.path / "theirs.json").read_bytes())
        assert list(leaves(ours | {"generated_at": 0})) == [
            (key, pytest.approx(value, abs=2e-6))
            for key, value in leaves(theirs | {"generated_at": 0})
        ]

    def leaves(value, path=()):
        if not isinstance(value, (dict, list)):
            yield path, value
            return
        for key, member in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves(member, (*path, key))
