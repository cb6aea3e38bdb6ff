import pytest

HANG = "def test_hangs(): hang_holding_the_gil()\ndef test_a(): note('worker', os.getenv('PYTEST_WARDEN_WORKER'))"


@pytest.mark.parametrize("plugins", [["xdist"], ["timeout"], ["xdist", "timeout"]])
@pytest.mark.parametrize("first", [True, False])
def test_warden_takes_over_their_flags(project, plugins, first):
    project.plugins = [*plugins, "warden"] if first else ["warden", *plugins]
    args = ["-n", "10000%", "--maxprocesses", "2", "--dist", "load", "--timeout", "0.5"]
    result = project.tests(HANG).run(*args, "--timeout-method=thread")
    result.expect("1 failed, 1 passed", "with 2 worker(s)", "exceeded 0.5s")
    assert project.notes("worker") == ["1"]


def test_without_warden_they_behave_as_ever(project):
    project.plugins += ["xdist", "timeout"]
    project.tests(HANG.replace("hang_holding_the_gil", "hang"))
    result = project.plain("-n2", "--timeout=0.5")
    result.expect("1 failed, 1 passed", "2 workers [2 items]", "from pytest-timeout")
    assert (project.notes("worker"), "--warden" in result.out) == ([None], False)
    assert "invalid parse_numprocesses value: '50%'" in project.plain("-n50%").out


@pytest.mark.start_methods("fork", "spawn")
@pytest.mark.usefixtures("with_and_without_xdist")
def test_the_node_hooks(project):
    project.conftest("""
        def pytest_configure_node(node): note("log", ["configure", node.gateway.id])
        def pytest_testnodeready(node): note("log", ["ready", node.workerinfo["id"]])
        def pytest_xdist_node_collection_finished(node, ids): note("log", ["collected", len(ids)])
        def pytest_handlecrashitem(crashitem, report, sched):
            note("log", ["crashed", crashitem])
            if not noted("again"):
                note("again"); sched.mark_test_pending(crashitem)
        def pytest_sessionfinish(session):
            if worker(): session.config.workeroutput["from"] = worker()
        def pytest_testnodedown(node, error):
            note("log", ["down", bool(error), getattr(node, "workeroutput", {}).get("from")])
    """).tests("def test_a(): noted('again') or os._exit(1)")
    assert project.run("-n2").code == 0
    assert project.notes("log") == [
        *(["configure", "gw0"], ["ready", "gw0"], ["collected", 1]),
        *(["crashed", "test_it.py::test_a"], ["down", True, None]),
        *(["configure", "gw1"], ["ready", "gw1"], ["collected", 1], ["down", False, "gw1"]),
    ]
