import json
import sys

import pytest

CODE = """
    def sign(n):
        if n > 0:
            return 1
        if n < 0:
            return -1
        return 0
    def in_child():
        return "child"
    def at_conftest_import():
        return "early"
    def at_the_end():
        return "late"
"""
SUITE = """
    from app import code
    @pytest.fixture(scope="session", autouse=True)
    def resource():
        yield
        code.at_the_end()
    def test_positive(): assert code.sign(1) == 1
    def test_fault():
        if worker() and noted("fault"): eval(noted("fault")[0])
    def test_negative(): assert code.sign(-1) == -1
    def test_child(): subprocess.run([sys.executable, "-c", "import app.code as c; c.in_child()"])
"""
CORES = ["ctrace", "sysmon"] if sys.version_info >= (3, 12) else ["ctrace"]


def prepare(project, settings="patch = subprocess"):
    project.plugins.append("pytest_cov")
    project.write("app/__init__.py", "").write("app/code.py", CODE).write("app/unused.py", "x = 1")
    project.write(".coveragerc", f"[run]\n{settings}\n[json]\nshow_contexts = true")
    return project.conftest("import app.code; app.code.at_conftest_import()").tests(SUITE)


def measure(project, *args, **options):
    result = project.run("--cov=app", "--cov-report=json", "--cov-report=term", *args, **options)
    assert [file.name for file in project.path.glob(".coverage*") if file.is_file()] in (
        [".coverage", ".coveragerc"],
        [".coveragerc", ".coverage"],
    )
    assert "failed workers" not in result.out
    assert "arning" not in result.out
    files = json.loads((project.path / "coverage.json").read_text())["files"]
    for file in files.values():
        file["contexts"] = {line: sorted(names) for line, names in file["contexts"].items()}
        del file["functions"], file["classes"]
    return files


@pytest.mark.start_methods("fork", "spawn")
@pytest.mark.parametrize("core", CORES)
@pytest.mark.parametrize("fault", [None, "os._exit(1)", "hang_holding_the_gil()", "hang()"])
def test_the_figures_are_a_plain_runs(project, core, fault):
    prepare(project).env["COVERAGE_CORE"] = core
    args = ["--cov-branch"] if core == "ctrace" or sys.version_info >= (3, 14) else []
    expected = measure(project, *args, warden=False)
    assert expected["app/code.py"]["missing_lines"] == [6]
    if fault:
        project.write("fault.notes", json.dumps(fault) + "\n")
    assert measure(project, "-n2", "--timeout=3", *args) == expected


@pytest.mark.start_methods("fork", "spawn")
@pytest.mark.usefixtures("with_and_without_xdist")
def test_contexts(project):
    prepare(project, "").env["COVERAGE_CORE"] = "ctrace"
    project.tests(SUITE.replace("code.at_the_end()", "pass"))
    expected = measure(project, "--cov-context=test", warden=False)
    assert expected["app/code.py"]["contexts"]["3"] == ["test_it.py::test_positive|run"]
    assert measure(project, "-n2", "--cov-context=test") == expected


@pytest.mark.parametrize(("settings", "args"), [("patch = fork", ["-n2"]), ("", ["-n0"])])
def test_other_ways_to_run(project, settings, args):
    prepare(project, settings).tests(SUITE + "    pytestmark = pytest.mark.timeout(60)")
    assert measure(project, *args) == measure(project, warden=False)


@pytest.mark.start_methods("fork", "spawn")
def test_fail_under_and_append(project):
    prepare(project)
    project.run("-n2", "--cov=app", "--cov-fail-under=99").expect("4 passed", "not reached", code=1)
    project.run("-n2", "--cov=app", "--cov-fail-under=80").expect("4 passed")
    args = ["--cov=app", "--cov-fail-under=80", "-k", "positive"]
    assert (project.run(*args, "--cov-append").code, project.run(*args).code) == (0, 1)


@pytest.mark.parametrize("fault", [None, "os._exit(1)", "hang()"])
def test_one_worker_reports_once_from_all_the_data(project, fault):
    expected = measure(prepare(project), warden=False)
    if fault:
        project.write("fault.notes", json.dumps(fault) + "\n")
    assert measure(project, "--timeout=3") == expected
