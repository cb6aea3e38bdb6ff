import json
import sys

import pytest
from harness import Run


def snapshots(project):
    found = [json.loads(file.read_bytes()) for file in (project.path / "shots").iterdir()]
    return {shot["test"].rpartition("::")[2]: shot for shot in found}


def take(project, *args):
    result = project.run("--warden-snapshots", "shots", *args)
    return result, snapshots(project)


@pytest.mark.quick
@pytest.mark.start_methods("fork", "spawn")
@pytest.mark.interpreter
def test_a_failure_has_its_chain_frames_output_and_a_command_that_reruns_it(project):
    project.tests("""
        def parse(text):
            try: return int(text)
            except ValueError as error: raise KeyError("bad " + text) from error
        @pytest.mark.parametrize("text", ["a b; $x"])
        def test_fails(text):
            print("said out"); assert text
            parse(text)
        def test_passes(): pass
        @pytest.mark.xfail
        def test_expected(): assert False
    """)
    result, shots = take(project, "-n2", "test_it.py")
    result.expect("1 failed, 1 passed, 1 xfailed", "1 snapshot(s) in")
    (shot,) = shots.values()
    assert (shot["version"], shot["kind"], shot["phase"]) == (1, "failure", "call")
    chain = [(error["type"], error["relation"]) for error in shot["exceptions"]]
    assert chain == [("KeyError", None), ("ValueError", "cause")]
    assert [(f["function"], f["line"]) for f in shot["frames"]] == [("parse", 4), ("test_fails", 8)]
    assert shot["frames"][1]["locals"] == {"text": "'a b; $x'"}
    source = shot["frames"][0]["source"]
    assert "raise KeyError" in source["lines"][4 - source["first_line"]]
    assert shot["output"]["stdout"] == "said out\n"
    Run(project, shot["rerun"]["command"], shell=True).wait().expect("1 failed")


def test_timeouts_crashes_and_errors_have_snapshots_too(project):
    project.write("test_broken.py", "import no_such_module").tests("""
        @pytest.fixture
        def broken():
            yield
            reason = "why"; raise OSError(reason)
        def test_teardown(broken): pass
        def test_hangs(): tries = 3; print("waiting"); hang()
        def test_deadlock(): hang_holding_the_gil()
        def test_crashes(): os.abort()
        @pytest.mark.xfail(strict=True)
        def test_xpass(): pass
    """)
    _, shots = take(project, "-n3", "--timeout=2", "--continue-on-collection-errors")
    assert {
        name: (s["kind"], s["phase"], s["exceptions"][0]["type"]) for name, s in shots.items()
    } == {
        "test_broken.py": ("failure", "collect", "ModuleNotFoundError"),
        "test_teardown": ("failure", "teardown", "OSError"),
        "test_hangs": ("timeout", "call", "Timeout"),
        "test_deadlock": ("timeout", "call", "Timeout"),
        "test_crashes": ("crash", "call", "Crash"),
        "test_xpass": ("failure", "call", "Failed"),
    }
    assert shots["test_hangs"]["frames"][1]["locals"] == {"tries": "3"}
    assert shots["test_hangs"]["output"]["stdout"] == "waiting\n"
    for name in ("test_deadlock", "test_crashes"):
        assert name in [frame["function"] for frame in shots[name]["frames"]]


def test_hostile_values_are_survived_and_cost_no_deadline(project):
    project.tests("""
        class Raises:
            def __repr__(self): raise SystemExit
        class Sleeps:
            def __repr__(self): hang()
        class Spins:
            def __repr__(self):
                while True: pass
        def recurse(n): recurse(n + 1)
        def test_fails():
            a, b, c, d, e = Raises(), Sleeps(), Spins(), [Sleeps()], Spins()
            huge, many, odd = "x" * 10**7, list(range(10**6)), "\\ud800"
            print("y" * 10**6)
            assert False
        def test_recurses(): recurse(0)
    """)
    result, shots = take(project, "--timeout=2", "--tb=line")
    assert "Timeout" not in result.expect("2 failed").out
    values = shots["test_fails"]["frames"][0]["locals"]
    assert [values[name] for name in "abc"] == [
        "<Raises, whose repr raised SystemExit>",
        "<Sleeps, whose repr did not return>",
        "<Spins, whose repr did not return>",
    ]
    assert values["many"].startswith("[0, 1, 2")
    assert all(len(json.dumps(shot)) < 100_000 for shot in shots.values())


@pytest.mark.quick
def test_secrets_are_masked_wherever_they_appear(project):
    project.env["DEPLOY_TOKEN"] = "from-the-environment"
    project.tests("""
        import dataclasses
        @dataclasses.dataclass
        class Login: user: str; api_key: str
        def test_fails():
            password = "hunter" + "2222"
            copy, login = password, Login("ann", "in-a" + "-field")
            headers = {"Authorization": "in-a" + "-dict", "Accept": "json"}
            url, environ, tokens = "postgres://ann:in-a" + "-url@db/x", os.environ, ["a", "b"]
            secret_key, private_key = b"in-some" + b"-bytes", "line one\\nin-a" + "-second-line"
            alias, token = private_key, "in-a" + "-long-one" * 20
            print(password, os.environ["DEPLOY_TOKEN"], url, login, secret_key)
            assert token == password
    """).conftest("def pytest_addoption(parser): parser.addoption('--db-password')")
    shot = take(project, "--db-password=in-a-flag")[1]["test_fails"]
    for secret in ("hunter2222", "in-a-", "in-some-bytes", "from-the-environment"):
        assert secret not in json.dumps(shot)
    values = shot["frames"][0]["locals"]
    assert (values["password"], values["tokens"]) == ("***", "['a', 'b']")
    assert values["headers"] == "{'Authorization': '***', 'Accept': 'json'}"


def test_a_folder_that_cannot_be_written_changes_no_result(project):
    project.write("shots", "a file").tests("def test_a(): assert False")
    project.run("--warden-snapshots=shots").expect("1 failed", "cannot write a snapshot")


def debug(project, *args):
    command = [sys.executable, "-m", "pytest_warden", "debug", *map(str, args)]
    return Run(project, command, cwd=project.path.parent).wait()


def test_debug_prints_the_first_failure_or_the_report(project):
    project.env["PYTEST_ADDOPTS"] = (
        "-pxdist -ppytest_cov -n2 --cov=. --cov-fail-under=100 --warden-watch"
    )
    project.tests("""
        def test_passes(): assert os.path.exists("pytest.ini")
        def test_first(): value = 7; assert False
        def test_second(): note("ran"); assert False
    """)
    result = debug(project, "project/test_it.py")
    assert (result.code, json.loads(result.out)["frames"][0]["locals"]) == (1, {"value": "7"})
    assert project.notes("ran") == []
    for args in (["project/test_it.py::test_passes"], ["project/test_it.py", "--", "-k", "passes"]):
        answer = json.loads(debug(project, *args).out)
        assert (answer["exit_code"], "1 passed" in answer["report"]) == (0, True)
    result = debug(project, "project/test_gone.py")
    assert (result.code, result.out) == (
        4,
        "pytest-warden: error: no such file: project/test_gone.py\n",
    )


@pytest.mark.parametrize(
    ("files", "folder"),
    [
        (["a/pytest.ini", "conftest.py"], "a"),
        (["a/setup.py", "a/b/conftest.py"], "a"),
        (["a/conftest.py", "a/b/c/conftest.py"], "a"),
        ([], "a/b/c"),
    ],
)
def test_debug_finds_the_working_folder(project, files, folder):
    (project.path / "pytest.ini").unlink()
    for name in [*files, "a/b/c/test_it.py"]:
        project.write(name, "")
    result = debug(project, "--dry-run", project.path / "a/b/c/test_it.py")
    assert result.out.startswith(f"cd {project.path / folder} && ")


def test_doctests_and_waiting_coroutines_show_their_own_frames(project):
    project.write(
        "app.py",
        '''
        def divide(a, b):
            """>>> divide(1, 0)"""
            return a / b
        def one():
            """
            >>> one()
            2
            """
            return 1
    ''',
    ).conftest("""
        import asyncio, inspect
        def pytest_pyfunc_call(pyfuncitem): return asyncio.run(pyfuncitem.obj()) or True
    """).tests("import asyncio\nasync def test_waits(): tries = 3; await asyncio.sleep(100)")
    _, shots = take(project, "--doctest-modules", "--timeout=1")
    assert (
        shots["app.divide"]["exceptions"][0]["type"],
        shots["app.divide"]["frames"][0]["locals"],
    ) == (
        "ZeroDivisionError",
        {"a": "1", "b": "0"},
    )
    assert shots["app.one"]["exceptions"][0]["message"] == r"one() gave '1\n', not '2\n'"
    assert shots["test_waits"]["frames"][0]["locals"] == {"tries": "3"}
