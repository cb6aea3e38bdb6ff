"""``coverage run -m pytest --warden`` ends with the data of ``coverage run -m pytest``."""

import json

import pytest

CODE = """
    def at_conftest_import():
        return "early"
    def sign(n):
        if n > 0:
            return 1
        if n < 0:
            return -1
        return 0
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
    @pytest.mark.timeout(1, func_only=True)
    def test_fault(): eval(os.environ.get("FAULT", "0"))
    def test_negative(): assert code.sign(-1) == -1
"""


@pytest.mark.parametrize(
    ("settings", "runs"),
    [
        (
            "branch = true",
            [("0", "-n1"), ("0", "-n2"), ("hang_holding_the_gil()", "-n1"), ("hang()", "-n2")],
        ),
        (
            "core = ctrace\nparallel = true\ndynamic_context = test_function",
            [("os._exit(1)", "-n2", f"--warden-start={start}") for start in ("fork", "spawn")],
        ),
    ],
    ids=["one file", "parallel"],
)
def test_the_data_is_a_plain_runs(project, settings, runs):
    def measure(*args, **options):
        result = project.python(
            "-mcoverage", "run", "-m", "pytest", *project.arguments(*args, **options)
        )
        assert "arning" not in result.out
        if "parallel" in settings:
            project.python("-mcoverage", "combine")
        assert project.python("-mcoverage", "json", "--show-contexts").code == 0
        (data_file,) = project.path.glob(".coverage*")
        data_file.unlink()
        files = json.loads((project.path / "coverage.json").read_text())["files"]
        for file in files.values():
            file["contexts"] = {line: sorted(names) for line, names in file["contexts"].items()}
            del file["functions"], file["classes"]
        return files

    project.write("app/__init__.py", "").write("app/code.py", CODE).write("app/unused.py", "x = 1")
    project.write("tox.ini", f"[coverage:run]\nsource = app\n{settings}")
    project.conftest("import app.code; app.code.at_conftest_import()").tests(SUITE)
    expected = measure(warden=False)
    assert expected["app/code.py"]["missing_lines"] == [8]
    for fault, *args in runs:
        project.env["FAULT"] = fault
        assert measure(*args, "--warden-grace=1") == expected, args
