"""What nodes get and lack, and what comes back. The rules' own tests are in warden-cluster."""

import re
import subprocess

import pytest

pytestmark = pytest.mark.needs("namespaces", "plugins")


def named(result):
    """The entries of the lists in warden's errors."""
    lists = re.findall(r"(?:ignores them|a node lacks):\n((?:  .*\n)+)", result.out)
    return {line.strip() for lines in lists for line in lines.splitlines()}


def test_ignored_files_fail_the_run_by_name_until_they_are_included(cluster):
    project = cluster.add("a").project
    project.write(".gitignore", ".env\n*.json\ntest_made.py\nlocal/conftest.py\ndata/\n")
    for name in (".env", "cases/a.json", "data/deep/late.txt", "data/for-cat.txt"):
        project.write(name, "contents")
    project.write("test_made.py", "def test_made(): assert False")
    project.write("local/conftest.py", "").write("local/test_local.py", "def test_local(): pass")
    project.tests("""
        @pytest.mark.parametrize("case", list(pathlib.Path("cases").glob("*.json")), ids=str)
        def test_cases(case):
            with contextlib.suppress(OSError): case.read_text()
        def test_late():
            if not os.path.exists("data/deep/late.txt"): pytest.skip()
            with contextlib.suppress(OSError): open("data/deep/late.txt").close()
        def test_program(): subprocess.run(["cat", "data/for-cat.txt"])
        def test_secret(): note("secret", [str(path) for path in pathlib.Path().glob(".env")])
    """)
    data = {"cases/a.json", "data/deep/late.txt", "data/for-cat.txt"}
    assert named(cluster.run("test_it.py").expect("4 passed, 1 error")) == data
    result = cluster.run()
    assert (result.code, named(result)) == (2, {"test_made.py", "local/conftest.py"})
    project.write("pytest.ini", "[pytest]\nwarden_cluster_include =\n  *.py\n  data/")
    cluster.run("--warden-cluster-include=*.json", "--warden-cluster-exclude=.env").expect(
        "1 failed, 5 passed"
    )
    assert project.notes("secret") == [[".env"], []]


def test_an_ignored_conftest_or_ini_file_that_stops_the_start_is_named(cluster):
    project = cluster.add("a").project.conftest("").tests("def test_a(): pass")
    for name in ("conftest.py", "pytest.ini"):
        project.write(".gitignore", name)
        result = cluster.run()
        assert (result.code > 0, named(result)) == (True, {name})


def test_what_only_this_machine_has_fails_the_run_by_name(cluster, tmp_path):
    project = cluster.add("a").project.write("../shared/data.txt", "")
    for name in ("extra", "optional", "whole"):
        project.write(f"../lib/{name}.py", "")
    project.env["PYTHONPATH"] += f":{tmp_path}/lib"
    project.write("test_whole.py", "import pytest; pytest.importorskip('whole')")
    project.tests("""
        import posix, shutil
        SHARED = pathlib.Path(__file__).parent.parent / "shared"
        def test_file():
            with contextlib.suppress(OSError): (SHARED / "data.txt").read_text()
        def test_folder(): assert not [*os.walk("../shared"), *SHARED.with_name("lib").glob("*")]
        def test_skip(): pytest.importorskip("extra", reason="no"); assert False
        def test_import():
            with contextlib.suppress(ImportError): import optional
        def test_absent_everywhere():
            with contextlib.suppress(OSError): open("../nowhere")
            pytest.importorskip("nowhere")
        def test_nothing_is_replaced():
            assert (os.stat, os.lstat, os.access) == (posix.stat, posix.lstat, posix.access)
            assert "warden" not in repr([shutil.which, *map(type, sys.meta_path)])
    """)
    files = {f"{tmp_path}/shared", f"{tmp_path}/lib", f"{tmp_path}/shared/data.txt"}
    result = cluster.run().expect("4 passed, 3 skipped, 1 error")
    assert named(result) == {*files, "the module extra", "the module optional", "the module whole"}
    cluster.run("--warden-cluster-exclude=shared lib extra optional whole").expect(
        "4 passed, 3 skipped"
    )


def test_written_files_come_back_and_private_folders_hold_them_meanwhile(cluster):
    project = cluster.add("a", "b").project.write("edited", "old").write("run.log", "old\n")
    project.write(".gitignore", "*.log").tests("""
        @pytest.mark.parametrize("n", range(2))
        def test_writes(n, tmp_path):
            node = os.environ["NODE"]
            os.makedirs("shots"); pathlib.Path("shots", node).write_text(node * 3_000_000)
            for path in ("both", "edited", tmp_path / "kept"): pathlib.Path(path).write_text(node)
            with open("run.log", "a") as log: log.write("new\\n")
            note("written"); wait_for("saved")
        @pytest.mark.timeout(0.5)
        def test_hangs(): pathlib.Path("last.png").write_text("shot"); time.sleep(60)
    """)
    run = cluster.start("--basetemp=temp")
    project.wait_for("written", 2)
    folders = [*project.path.parent.glob("[ab]/*/*/pytest-warden-*")]
    assert [folder.stat().st_mode & 0o777 for folder in folders] == [0o700] * 2
    project.write("edited", "mine").note("saved")
    cluster.finish(run).expect("1 failed, 2 passed", "wrote it too", "changed here during")

    def texts(pattern):
        return sorted(path.read_text() for path in project.path.glob(pattern))

    assert texts("last.png") == ["shot"]
    assert texts("shots/*") == ["a" * 3_000_000, "b" * 3_000_000]
    assert sorted(texts("both") + texts(".pytest_warden/*/*/both")) == ["a", "b"]
    assert (texts("edited"), texts(".pytest_warden/*/*/edited")) == (["mine"], ["a", "b"])
    assert (texts("run.log"), texts("temp/*/*/kept")) == (["old\nnew\nnew\n"], ["a", "b"])


def test_an_ordinary_projects_leftovers_do_not_fail_the_run(cluster):
    project = cluster.add("a", "b").project
    unread = [".env", ".coverage", "old.log", ".venv/pyvenv.cfg", ".mypy_cache/.gitignore"]
    unread += ["build/lib/app/__init__.py", "node_modules/a/index.js", "__pycache__/a.pyc"]
    for name in unread:
        project.write(name, "*")
    project.write("app.egg-info/PKG-INFO", "Metadata-Version: 2.1\nName: app\nVersion: 1")
    project.write("app/__init__.py", "").write("app/_version.py", "version = '1'")
    ignored = ".env .coverage *.log .venv build node_modules __pycache__ *.egg-info _version.py"
    project.write(".gitignore", ignored.replace(" ", "\n")).tests("""
        import importlib.metadata
        from app._version import version
        from hypothesis import given, settings, strategies
        def test_version(): assert importlib.metadata.version("app") == version
        @pytest.mark.parametrize("n", range(2))
        @settings(deadline=None, max_examples=3)
        @given(strategies.integers())
        def test_property(n, number): pass
        def test_git(): subprocess.run(["git", "status"], check=True)
    """)
    subprocess.run(["git", "init", "-q"], cwd=project.path, check=True)
    plugins = ["-ppytest_cov.plugin", "--cov=.", "-p_hypothesis_pytestplugin"]
    result = cluster.run(*plugins, "--warden-cluster-include=.git").expect("4 passed")
    assert "warning" not in result.out
    assert named(cluster.run("-kgit")) == {".git"}


def test_an_ignored_file_that_is_overwritten_with_zeros_comes_back_as_written(cluster):
    project = cluster.add("a").project.write(".gitignore", "*.bin").write("image.bin", "old")
    project.tests("def test_a(): pathlib.Path('image.bin').write_bytes(bytes(3) + b'new')")
    cluster.run().expect("1 passed")
    assert (project.path / "image.bin").read_bytes() == bytes(3) + b"new"
