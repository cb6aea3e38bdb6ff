"""Plugins that write or print the results: each result is there once, also after a kill."""

import json
import re

import pytest

pytestmark = pytest.mark.needs("plugins")

SUITE = """
    def test_a(): pass
    def test_fails(): assert 1 == 2
    @pytest.mark.timeout(0.5, func_only=True)
    def test_fault():
        eval(os.environ["FAULT"])
        assert False
    def test_skips(): pytest.skip()
    def test_z(): pass
"""
# A worker in hang() is interrupted and ends by itself. One that holds the GIL is killed.
RUNS = [(1, "0"), (2, "0"), (1, "hang()"), (1, "hang_holding_the_gil()"), (2, "hang()")]


def compare(project, read, *args, suite=SUITE, runs=RUNS):
    """Returns what ``read`` finds after a plain run, and checks that it finds the same after ours."""
    project.tests(suite).env["FAULT"] = "0"
    plain = project.plain(*args)
    expected = read(plain)
    for workers, fault in runs:
        project.env["FAULT"] = fault
        result = project.run(f"-n{workers}", "--warden-grace=1", *args)
        assert (result.counts, result.code) == (plain.counts, plain.code), (workers, fault)
        assert read(result) == expected, (workers, fault)
    return expected


def take_json(project, name):
    """Removes the file, so that a run which writes none cannot pass on an earlier one's."""
    file = project.path / name
    data = json.loads(file.read_text())
    file.unlink()
    return data


def test_json_report_ctrf_and_metadata(project):
    def read(result):
        report, ctrf = take_json(project, "report.json"), take_json(project, "ctrf.json")["results"]
        return {
            "summary": report["summary"],
            "exit code": report["exitcode"],
            "tests": sorted((test["nodeid"], test["outcome"]) for test in report["tests"]),
            "ctrf": sorted((test["name"], test["status"]) for test in ctrf["tests"]),
            "ctrf total": ctrf["summary"]["tests"],
            "metadata": re.findall(r"^metadata: .*('build': '7')", result.out, re.M),
        }

    project.plugins += ["pytest_jsonreport", "ctrf", "metadata"]
    args = ["--json-report", "--json-report-file=report.json", "--ctrf=ctrf.json"]
    found = compare(project, read, *args, "-v", "--metadata", "build", "7")
    assert (found["summary"]["collected"], found["ctrf total"], len(found["metadata"])) == (5, 5, 1)


def test_split_stores_every_duration(project):
    project.plugins.append("pytest-split")
    found = compare(
        project, lambda _: set(take_json(project, ".test_durations")), "--store-durations"
    )
    assert len(found) == 5


def test_bdd_writes_cucumber_json(project):
    def read(_):
        return sorted(
            (scenario["name"], [step["result"]["status"] for step in scenario["steps"]])
            for feature in take_json(project, "cucumber.json")
            for scenario in feature["elements"]
        )

    project.plugins.append("pytest-bdd")
    project.write(
        "sums.feature",
        """
        Feature: Sums
            Scenario: Right
                Then 2 is even
            Scenario: Wrong
                Then 3 is even
        """,
    )
    suite = f"""
    from pytest_bdd import parsers, scenario, then
    @then(parsers.parse("{{n:d}} is even"))
    def even(n): assert n % 2 == 0
    @scenario("sums.feature", "Right")
    def test_before(): pass
    {SUITE}
    @scenario("sums.feature", "Wrong")
    def test_after(): pass
    """
    found = compare(project, read, "--cucumber-json=cucumber.json", suite=suite)
    assert found == [("Right", ["passed"]), ("Wrong", ["failed"])]


def teamcity_messages(result):
    return sorted(
        re.findall(
            r"##teamcity\[(testStarted|testFailed|testIgnored|testFinished) .*? name='(.*?)'",
            result.out,
        )
    )


def test_teamcity_and_github_annotations(project):
    def read(result):
        annotations = re.findall(r"^::error file=test_it.py,.*?::(test_\w+)", result.out, re.M)
        return teamcity_messages(result), sorted(annotations)

    project.plugins += ["pytest-teamcity", "pytest_github_actions_annotate_failures"]
    project.env |= {"GITHUB_ACTIONS": "true", "GITHUB_WORKSPACE": str(project.path)}
    messages, annotations = compare(project, read, "--teamcity")
    assert (len(messages), annotations) == (13, ["test_fails", "test_fault"])


def test_teamcity_as_the_plugin_object_that_pycharm_passes(project):
    project.tests(SUITE).write(
        "runner.py",
        """
        import sys, pytest
        from teamcity import pytest_plugin
        sys.exit(pytest.main(sys.argv[1:], [pytest_plugin]))
        """,
    )
    project.env |= {"TEAMCITY_VERSION": "LOCAL", "FAULT": "0"}
    expected = teamcity_messages(project.python("runner.py", *project.arguments(warden=False)))
    assert len(expected) == 13
    for workers, fault in [(1, "0"), (1, "hang()"), (2, "hang()")]:
        project.env["FAULT"] = fault
        result = project.python("runner.py", *project.arguments(f"-n{workers}"))
        assert (teamcity_messages(result), result.code) == (expected, 1), (workers, fault)


def test_instafail_shows_each_failure_once_and_before_the_end(project):
    def read(result):
        assert "= FAILURES =" not in result.out
        return sorted(re.findall(r"_ (test_\w+) _", result.out))

    project.plugins.append("instafail")
    assert compare(project, read, "--instafail", runs=RUNS[:3]) == ["test_fails", "test_fault"]


@pytest.mark.parametrize(
    ("args", "runs"),
    [
        (["--suppress-tests-failed-exit-code"], RUNS[:3]),
        (["--suppress-no-test-exit-code", "-k", "nothing"], RUNS[:2]),
    ],
    ids=["failed", "no tests"],
)
def test_custom_exit_code(project, args, runs):
    project.plugins.append("custom_exit_code")
    assert compare(project, lambda result: result.code, *args, runs=runs) == 0


def test_a_bdd_step_that_times_out_is_a_failed_one(project):
    project.plugins.append("pytest-bdd")
    project.write("it.feature", "Feature: F\n Scenario: S\n  Given a start\n  Then a hang")
    project.tests("""
        from pytest_bdd import given, scenarios, then
        given("a start")(lambda: None)
        then("a hang")(lambda: hang())
        scenarios("it.feature")
    """)
    for args in (["-n2"], [], ["--gherkin-terminal-reporter", "-v"]):
        result = project.run("--timeout=1", "--cucumber-json=cucumber.json", *args)
        result.expect("1 failed", *["Scenario: S"] * ("-v" in args))
        (feature,) = take_json(project, "cucumber.json")
        statuses = [step["result"]["status"] for step in feature["elements"][0]["steps"]]
        assert statuses == ["passed", "failed"]
