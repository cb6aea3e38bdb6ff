import pytest
from reports import JSON, read_report


@pytest.mark.parametrize(
    "flag",
    [
        "--poolwatch-target=0",
        "--poolwatch-target=two",
        "--poolwatch-underfill-threshold=-1",
        "--poolwatch-underfill-threshold=nan",
        "-opoolwatch=perhaps",
    ],
)
def test_a_bad_value_is_refused_with_the_report_off(project, flag):
    result = project.plain(flag)
    assert result.code == 4
    assert flag.partition("=")[0].removeprefix("-o") in result.out


def test_ini_keys_give_way_to_flags_and_paths_start_at_the_rootdir(project):
    project.write("pytest.ini", "[pytest]\npoolwatch_json = out/run.json\npoolwatch_target = 3")
    project.write("sub/test_it.py", "def test_é(): pass")
    project.plain("--strict-config", cwd=project.path / "sub").expect(
        "1 passed", "PoolWatch summary"
    )
    assert list(read_report(project)["target"].values()) == [3, 3, "pytest_config", "explicit"]
    project.run("--poolwatch-target", "5", cwd=project.path / "sub")
    assert list(read_report(project)["target"].values()) == [5, 5, "command_line", "explicit"]
    text = (project.path / "out/run.json").read_text("utf-8")
    assert text.startswith('{\n  "schema_version": 1,\n')
    assert text.endswith("}\n")
    assert "test_é" in text


def test_a_target_alone_does_not_turn_it_on(project):
    project.tests("def test_a(): pass")
    assert "PoolWatch" not in project.plain("--poolwatch-target=2").expect("1 passed").out


def test_a_failed_write_is_a_warning(project):
    project.tests("def test_a(): pass").write("out", "a file, not a folder")
    project.run(JSON, "-Werror").expect("1 passed, 1 warning", "PoolWatch could not write")
