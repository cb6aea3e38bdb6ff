import json
import subprocess

import pytest
from reports import JSON, read_report

pytestmark = pytest.mark.needs("namespaces", "plugins")


def test_outcomes_coverage_paths_and_history_equal_a_local_run(cluster):
    project = cluster.project
    project.plugins.append("pytest_cov")
    project.write(".gitignore", "secret.txt\n*.notes\n").write("secret.txt", "").write(
        ".hidden/data", ""
    )
    project.write(".coveragerc", "[run]\nbranch = true\npatch = subprocess")
    project.write(
        "app/__init__.py",
        "def sign(n):\n    if n > 0:\n        return 1\n    return 0\ndef far():\n    return 2",
    )
    project.write("app/unused.py", "VALUE = 1").write(
        "tests/test_it.py",
        """
        import app, warnings
        @pytest.mark.parametrize("n", range(30))
        def test_meets(n):
            note("nodes", os.environ.get("NODE"))
            while "NODE" in os.environ and len(set(noted("nodes"))) < 3: time.sleep(0.01)
            app.sign(n)
        @pytest.mark.parametrize("path", [1], ids=[__file__])
        def test_files(path): assert os.path.exists(".hidden/data") and os.path.exists("secret.txt")
        def test_subprocess(): subprocess.run([sys.executable, "-c", "import app; app.far()"], check=True)
        def test_fails(): warnings.warn("old"); print(__file__); assert False
        def test_crashes(): os.abort()
        @pytest.mark.timeout(1)
        def test_hangs(): sleeper(); print("said" + " out"); hang_holding_the_gil()
    """,
    )
    args = (
        "--cov=app",
        "--cov-report=json:coverage.json",
        "--warden-snapshots=shots",
        "--tb=native",
    )

    def coverage():
        return json.loads((project.path / "coverage.json").read_bytes())["files"]

    local = project.run("-n2", *args)
    expected = (local.counts, local.cases, coverage())
    project.forget_notes()
    result = cluster.add("a", "b", "c").run(*args, JSON)
    assert (result.counts, result.cases, coverage()) == expected
    for text in (
        "Timeout: the test exceeded 1s",
        "said out",
        f'File "{project.path}/tests/test_it.py"',
    ):
        assert text in result.out
    assert "/project/tests" not in result.out.replace(str(project.path), "")
    report = read_report(project)
    assert (len(report["tests"]), report["target"]["configured"]) == (35, 3)
    assert not list(project.path.glob(".coverage.*"))
    assert len(list((project.path / "shots").iterdir())) == 3


def test_groups_locks_and_serial_hold_across_nodes_and_run_once_is_for_each(cluster):
    project = cluster.project.tests("""
        @pytest.fixture(autouse=True)
        def timed(request, warden_run_once):
            warden_run_once("key", lambda: note("once", os.environ["NODE"]))
            note("workers", worker()); note("events", ["+", request.node.name, worker()])
            while len(set(noted("workers"))) < 4 and "free" in request.node.name: time.sleep(0.01)
            time.sleep(0.03); yield; note("events", ["-", request.node.name, worker()])
        @pytest.mark.parametrize("n", range(12))
        def test_free(n): pass
        @pytest.mark.warden_group("g")
        @pytest.mark.parametrize("n", range(5))
        def test_group(n): pass
        @pytest.mark.warden_lock("db")
        @pytest.mark.parametrize("n", range(8))
        def test_lock(n): pass
        @pytest.mark.warden_serial
        @pytest.mark.parametrize("n", range(3))
        def test_serial(n): pass
    """)
    cluster.add("a", "b", threads=2).run("--warden-dist=loadgroup").expect(
        "28 passed", "4 worker(s)"
    )
    running = set()
    for sign, name, _ in project.notes("events"):
        running = running | {name} if sign == "+" else running - {name}
        assert sum("lock" in each for each in running) <= 1
        assert len(running) == 1 or not any("serial" in each for each in running)
    group = [
        (name, worker)
        for sign, name, worker in project.notes("events")
        if sign == "+" and "group" in name
    ]
    assert (group, len({worker for _, worker in group})) == (sorted(group), 1)
    assert sorted(project.notes("once")) == ["a", "b"]
    assert sorted(set(project.notes("workers"))) == ["gw0", "gw1", "gw2", "gw3"]


def test_resources_hold_across_nodes_and_cores_and_memory_on_each(cluster):
    project = cluster.project.tests("""
        @pytest.fixture(autouse=True)
        def timed(request, warden_slots):
            event = [request.node.name, os.environ["NODE"], warden_slots.get("gpu", [])]
            note("events", ["+", *event]); time.sleep(0.03); yield; note("events", ["-", *event])
        @pytest.mark.warden_resource("gpu", 2)
        @pytest.mark.parametrize("n", range(8))
        def test_gpu(n, warden_slots): assert len(warden_slots["gpu"]) == 2
        @pytest.mark.warden_cpus(2)
        @pytest.mark.parametrize("n", range(4))
        def test_cores(n): pass
        @pytest.mark.parametrize("n", range(4))
        def test_large(n): block = b"x" * (100 << 20); time.sleep(0.2)
    """)
    args = "--warden-resource=gpu=4", "--warden-memory-budget=150M"
    cluster.add("a", "b", threads=2).run(*args).expect("16 passed")
    project.forget_notes()
    cluster.run(*args).expect("16 passed")
    running = {}
    for sign, name, node, slots in project.notes("events"):
        running[name] = node, slots
        here = [each for each in running if running[each][0] == node]
        assert len(here) == 1 or not any("cores" in each for each in here)
        assert sum("large" in each for each in here) <= 1
        held = [slot for _, slots in running.values() for slot in slots]
        assert len(held) == len(set(held))
        if sign == "-":
            del running[name]


def test_errors_and_stops_end_the_run_as_they_do_locally(cluster):
    project = cluster.add("a", "b").project
    for suite, args in [
        ("import no_such_module", ()),
        ("", ()),
        ("def test_a(): pytest.exit('enough', 7)", ()),
        ("def test_a(): pass", ("-k", "((")),
        (
            "@pytest.mark.flaky(reruns=1)\ndef test_a(): note('tries'); len(noted('tries')) % 2 and os.abort()",
            ("-prerunfailures",),
        ),
    ]:
        local = project.tests(suite).run(*args)
        result = cluster.run(*args)
        assert (result.code, result.counts) == (local.code, local.counts)
    project.tests(
        "@pytest.mark.parametrize('n', range(500))\ndef test_a(n): time.sleep(0.05); assert n"
    )
    result = cluster.run("-x")
    assert (result.code, len(result.cases) < 100) == (1, True)


def test_a_node_that_differs_is_refused_by_name(cluster, tmp_path):
    (tmp_path / "older/pytest-7.0.dist-info").mkdir(parents=True)
    (tmp_path / "older/pytest-7.0.dist-info/METADATA").write_text("Name: pytest\nVersion: 7.0\n")
    project = cluster.add("a", "b").add("old", PYTHONPATH=str(tmp_path / "older")).project
    suite = """
        if os.environ["NODE"] == "b": wait_for("in")
        def test_a(): note("in"); wait_for("refused")
        if os.environ["NODE"] == {!r}:
            def test_extra(): pass
    """
    for owner, text, code in [
        ("a", "did not collect test_it.py::test_extra", 0),
        ("b", "which this run lacks", 1),
    ]:
        project.forget_notes()
        project.tests(suite.format(owner))
        run = cluster.start()
        run.read_until(text)
        project.note("refused")
        result = cluster.finish(run)
        assert (result.code, "node b (tcp:" in result.out) == (code, True)
        assert "is refused: it has pytest 7.0, not pytest " in result.out


@pytest.mark.needs("openssl")
def test_tls_comes_from_the_configuration_of_dask(network, tmp_path):
    pem = tmp_path / "cluster.pem"
    subject = ["-subj", "/CN=127.0.0.1", "-days", "1", "-keyout", pem, "-out", pem]
    subprocess.run(
        ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", *subject], check=True
    )
    keys = ["CA_FILE", *(f"{role}__CERT" for role in ("SCHEDULER", "WORKER", "CLIENT"))]
    network.project.env |= {f"DASK_DISTRIBUTED__COMM__TLS__{key}": str(pem) for key in keys}
    network.address = "tls://127.0.0.1:18786"
    network.start_scheduler("--protocol=tls")
    network.project.tests("def test_a(): pass")
    network.add("a").run().expect("1 passed")


@pytest.mark.parametrize(
    ("args", "text"),
    [
        ("--warden-cluster=tcp://scheduler.test:8786", "--warden-cluster-allow-tcp"),
        ("--warden-cluster=192.0.2.1:8786", "--warden-cluster-allow-tcp"),
        ("--warden-cluster=inproc://x:1", "takes tls://HOST:PORT"),
        ("--warden-cluster-include='open", "--warden-cluster-include takes patterns"),
        ("--warden-cluster-exclude=[z-a]", "error parsing glob '[z-a]'"),
        ("--pdb", "--pdb does not work with --warden-cluster"),
        ("--warden-cluster-timeout=3", "cannot connect to tcp://127.0.0.1:18786"),
    ],
)
def test_bad_input_is_a_usage_error(network, args, text):
    result = network.run(args)
    assert (result.code, text in result.out) == (4, True)


@pytest.mark.needs("git")
def test_a_node_has_the_project_as_git_and_pytest_see_it(cluster):
    project = cluster.project.write(".gitignore", "made/\n").write(
        "made/test_tracked.py", "def test_fails(): assert False"
    )
    (project.path / "alias").symlink_to("made")
    sibling = project.path.with_name("project-data")
    sibling.mkdir()
    project.conftest("def pytest_addoption(parser): parser.addoption('--data')").tests("""
        def test_paths(request): assert os.path.islink("alias") and os.path.isdir(request.config.option.data)
        @pytest.mark.parametrize("v", [pathlib.Path(k) for k in {"a": "wxyz", "b": "zyxw"}[os.environ["NODE"]]], ids=range(4))
        def test_values(v):
            note("values", str(v)); note("nodes", os.environ["NODE"])
            while len(set(noted("nodes"))) < 2: time.sleep(0.01)
    """)
    for command in ("init -q", "add -f made/test_tracked.py"):
        subprocess.run(["git", *command.split()], cwd=project.path, check=True)
    args = (f"--data={sibling}", "--ignore=alias")
    cluster.add("a", "b").run(*args).expect("1 failed, 5 passed")
    assert sorted(project.notes("values")) == list("wxyz")
    assert cluster.run(*args, "--lf").cases == [("test_fails", "failure")]


def test_a_node_that_collects_early_with_an_error_or_late_with_more_is_named(cluster):
    project = cluster.add("a", "b").project
    project.tests("""
        if os.environ["NODE"] == "b": note("tried"); import no_such_module
        wait_for("tried"); time.sleep(1)
        def test_a(): pass
    """)
    cluster.run().expect("1 passed", "node b (tcp:", "had an error in collection")
    project.tests("""
        def test_a(): wait_for("collecting"); note("ran")
        if os.environ["NODE"] == "b":
            note("collecting"); wait_for("ran"); time.sleep(0.5)
            def test_more(): assert False
    """)
    cluster.run().expect("1 passed, 1 error", "test_more, which this run lacks")
