"""Plugins that write something: it matches a plain run's, also after a kill."""

import html
import json
import re

import pytest

pytestmark = pytest.mark.needs("plugins")

SUITE = """
    def test_a(): pass
    def test_fails(): assert False
    def test_fault():
        if worker(): {}
        assert False
    def test_skips(): pytest.skip()
    def test_b(): pass
"""
FAULTS = pytest.mark.parametrize("fault", ["os._exit(1)", "hang()"])


def worker_counts(project):
    """For time, one worker is tried only where it is spawned beside xdist."""
    is_chosen = "--warden-start=spawn" in project.warden_args and "xdist" in project.plugins
    return ["-n2", "-n1"] if is_chosen else ["-n2"]


def compare(project, fault, read, *args):
    project.tests(SUITE.format(fault)).plain(*args)
    expected = read()
    for workers in worker_counts(project):
        project.run(workers, "--timeout=1.5", *args).expect("2 failed, 2 passed, 1 skipped")
        assert read() == expected
    return expected


@pytest.mark.start_methods("fork", "spawn")
@pytest.mark.usefixtures("with_and_without_xdist")
@FAULTS
def test_html(project, fault):
    def read():
        page = (project.path / "report.html").read_text()
        tests = json.loads(html.unescape(re.search(r'data-jsonblob="(.*?)"', page)[1]))["tests"]
        heading = re.search(r'class="run-count">(\d+) tests', page)[1]
        return heading, {name: [run["result"] for run in runs] for name, runs in tests.items()}

    project.plugins += ["pytest_html.plugin", "metadata"]
    heading, results = compare(project, fault, read, "--html=report.html")
    assert (heading, results["test_it.py::test_fault"]) == ("4", ["Failed"])


@pytest.mark.start_methods("fork", "spawn")
@pytest.mark.usefixtures("with_and_without_xdist")
@FAULTS
def test_reportlog(project, fault):
    def read():
        lines = map(json.loads, (project.path / "log.jsonl").read_text().splitlines())
        reports = [line for line in lines if line["$report_type"] == "TestReport"]
        return sorted((report["nodeid"], report["when"], report["outcome"]) for report in reports)

    project.plugins.append("pytest_reportlog")
    assert len(compare(project, fault, read, "--report-log=log.jsonl")) == 15


@pytest.mark.start_methods("fork", "spawn")
@pytest.mark.usefixtures("with_and_without_xdist")
@FAULTS
def test_allure(project, fault):
    def read():
        results = [json.loads(f.read_text()) for f in project.path.glob("allure/*-result.json")]
        status = {"broken": "failed"}
        return sorted(
            (r["fullName"], r["historyId"], status.get(r["status"], r["status"])) for r in results
        )

    project.plugins.append("allure_pytest")
    assert len(compare(project, fault, read, "--alluredir=allure", "--clean-alluredir")) == 5


@pytest.mark.start_methods("fork", "spawn")
@pytest.mark.usefixtures("with_and_without_xdist")
@FAULTS
def test_sugar(project, fault):
    project.plugins.append("sugar")
    project.tests(SUITE.format(fault))
    for result in (
        project.plain("--force-sugar"),
        *(project.run("--force-sugar", n, "--timeout=1.5") for n in worker_counts(project)),
    ):
        totals = re.findall(r"^ +(\d \w+)$", re.sub(r"\x1b\[\d*m", "", result.out), re.M)
        assert (totals, result.code) == (["2 passed", "2 failed", "1 skipped"], 1)
        assert "100%" in result.out


SNAPSHOTS = """
    def test_a(snapshot): assert snapshot == "a{0}"
    def test_fault(snapshot):
        if noted("fault"): eval(noted("fault")[0])
        assert snapshot == "fault"
    def test_b(snapshot): assert snapshot == "b{0}"
    def test_c(snapshot): assert snapshot == "c{0}"
"""


@pytest.mark.start_methods("fork", "spawn")
@pytest.mark.usefixtures("with_and_without_xdist")
def test_syrupy(project):
    project.plugins.append("syrupy")
    file = project.path / "__snapshots__/test_it.ambr"
    project.tests(SNAPSHOTS.format(2)).plain("--snapshot-update")
    expected = file.read_text()
    unused = "    def test_gone(snapshot): assert snapshot == 'gone'"
    project.tests(SNAPSHOTS.format(1) + unused).plain("--snapshot-update")

    project.tests(SNAPSHOTS.format(1)).same_as_plain().expect(
        "4 passed", "1 snapshot unused", code=1
    )
    project.run("-n2", "--snapshot-update").expect("4 passed", "1 unused snapshot deleted")
    project.tests(SNAPSHOTS.format(2)).write("fault.notes", '"os._exit(1)"\n')
    assert project.run("-n2", "--snapshot-update").code == 1
    assert file.read_text() == expected


def test_syrupy_deletes_no_live_snapshot_after_a_kill(project):
    project.plugins.append("syrupy")
    file = project.path / "__snapshots__/test_it.ambr"
    project.tests(SNAPSHOTS.format(1)).run("--snapshot-update").expect(
        "4 passed", "4 snapshots gen"
    )
    expected = file.read_text()
    for workers, fault in [("-n1", "os._exit(1)"), ("-n1", "hang()"), ("-n2", "hang()")]:
        project.write("fault.notes", json.dumps(fault) + "\n")
        project.run(workers, "--timeout=1.5", "--snapshot-update").expect("1 failed, 3 passed")
        assert file.read_text() == expected
