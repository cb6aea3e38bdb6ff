"""A merge takes only shards of the same code and the same run.

The Rust tests `inventory` and `shard_provenance` have the cases. These show what real runs record.
"""

import shutil

import pytest
from harness import wait_until

SECOND = "warden-shard-2-of-2.jsonl"


@pytest.fixture
def project(project, start_method):
    """Without the id of a CI run in which these tests may be running."""
    signs = ("GITHUB_", "CI_", "CIRCLE_", "BUILD", "BITBUCKET_", "JENKINS_")
    project.env = {name: text for name, text in project.env.items() if not name.startswith(signs)}
    return project.tests("def test_a(): pass\ndef test_b(): pass")


def shard(project, number, *args, **options):
    return project.run(f"--warden-shard={number}/2", *args, **options)


def merge(project, *args):
    return project.python("-m", "pytest_warden", "merge", ".", *args)


@pytest.mark.start_methods("fork", "spawn")
def test_a_refusal_names_what_only_a_crashed_worker_of_one_shard_has_read(project):
    project.tests("""
        def test_a():
            import installed.late
            open("expected.log").close()
            os._exit(0)
        def test_b(): pass
    """)
    project.env["PYTHONPATH"] += f":{project.path.parent / 'site-packages'}"
    for number in (1, 2):
        for name in ("app.py", "expected.log", "../site-packages/installed/late.py"):
            project.write(name, f"version = {number}")
        shard(project, number, "-n2")
    names = "3 file(s): <sys.path>/installed/late.py, app.py, expected.log"
    merge(project).expect("1 failed, 1 passed, 1 error", f"different code or data in {names}")


def test_a_crlf_checkout_elsewhere_and_generated_files_merge(project):
    project.conftest("""
        pathlib.Path("generated.py").write_text(f"pid = {os.getpid()}")
        import generated
    """)
    project.write("pytest.ini", "[pytest]\nwarden_shard_ignore = job.*\n").write("job.py", "1")
    shard(project, 1)
    other = shutil.copytree(project.path, project.path.with_name("other"))
    for file in other.glob("*.py"):
        file.write_bytes(file.read_bytes().replace(b"\n", b"\r\n"))
    (other / "job.py").write_text("2")
    project.env["PYTHONPATH"] = str(other)
    shard(project, 2, f"--warden-shard-results={project.path / SECOND}", cwd=other)
    merge(project).expect("2 passed")


def test_a_retry_merges_and_an_earlier_run_does_not(project):
    project.env |= {"GITHUB_RUN_ID": "7", "GITHUB_RUN_ATTEMPT": "1"}
    shard(project, 1)
    project.env["GITHUB_RUN_ATTEMPT"] = "2"
    shard(project, 2)
    merge(project).expect("2 passed")
    project.env["GITHUB_RUN_ID"] = "8"
    merge(project).expect("2 passed, 1 error", "this merge is for run 8 (GITHUB_RUN_ID)")
    merge(project, "--run=7").expect("2 passed")
    shard(project, 1, "--warden-shard-run=nightly")
    merge(project).expect("2 passed, 1 error", f"from run nightly, and {SECOND} is from run 7")


def test_a_shard_that_fails_to_start_leaves_nothing_green(project):
    for number in (1, 2):
        shard(project, number)
    green = (project.path / SECOND).read_bytes()
    for conftest, args in [
        ("", ["--no-such-flag"]),
        ("", ["--warden-timings"]),
        ("", ["--timeout=soon"]),
        ("", ["--warden-shard-ignore=[z-a]"]),
        ("import nope", []),
        ("os.kill(os.getpid(), signal.SIGKILL)", ["-n2"]),
    ]:
        (project.path / SECOND).write_bytes(green)
        project.conftest(conftest)
        assert project.start("--warden-shard=2/2", *args).wait(survivors=True).code
        wait_until(lambda: not project.survivors())
        assert len((project.path / SECOND).read_bytes().splitlines()) == 1, (conftest, args)
    (project.path / "conftest.py").unlink()
    merge(project).expect("1 passed, 1 error", f"{SECOND} has no results")

    # pytest fails on a broken ini file before it loads any plugin.
    (project.path / SECOND).write_bytes(green)
    assert project.write("pytest.ini", "[").run("--warden-shard=2/2").code
    merge(project).expect("2 passed, 1 error", "older than a change to 1 file(s): pytest.ini")
