import pytest
from pytest_warden.coordination import RunOnceError, run_once


def suite(fn, body="note('values', shared)", tests=4):
    return f"""
        def fn():
            note("calls")
            {fn}
        @pytest.fixture(scope="session")
        def shared(warden_run_once): return warden_run_once("a/key\\0", fn)
        @pytest.mark.parametrize("n", range({tests}))
        def test_it(shared, n):
            {body}
    """


@pytest.mark.start_methods("fork", "spawn")
def test_every_worker_gets_the_one_value(project):
    project.tests(suite("time.sleep(0.2); return (worker(), 1)")).run("-n4").expect("4 passed")
    assert (len(project.notes("calls")), len(set(map(tuple, project.notes("values"))))) == (1, 1)
    project.run("-n4").expect("4 passed")
    assert len(project.notes("calls")) == 2


@pytest.mark.parametrize("args", [[], ["-pxdist", "-n2"]])
def test_it_works_without_warden(project, args):
    project.tests(suite("yield 7; note('values', 'down')", tests=2)).plain(*args).expect("2 passed")
    assert (project.notes("calls"), sorted(project.notes("values"), key=str)) == (
        [True],
        [7, 7, "down"],
    )


@pytest.mark.parametrize(
    ("fn", "counts", "text"),
    [
        ("raise KeyError('no luck')", "4 errors", "KeyError: 'no luck'"),
        ("return object()", "4 errors", "cannot be shared"),
        ("pytest.skip('no docker')", "4 skipped", "no docker"),
    ],
)
def test_every_caller_gets_the_error(project, fn, counts, text):
    result = project.tests(suite(fn)).run("-n2").expect(counts)
    assert all(text in case[0].get("message") for case in result.junit.iter("testcase"))
    assert project.notes("calls") == [True]


@pytest.mark.parametrize("fault", ["os._exit(1)", "hang()"])
def test_the_next_caller_runs_it_after_a_kill(project, fault):
    project.tests(suite(f"len(noted('calls')) == 1 and {fault}; return 7"))
    project.run("--timeout=1").expect("3 passed, 1 error")
    assert project.notes("values") == [7, 7, 7]


@pytest.mark.quick
def test_teardown_runs_after_the_last_test_on_any_worker(project):
    project.tests(
        suite(
            "yield worker(); note('log', 'down')",
            "time.sleep(0.5 * (worker() != shared)); note('log', 'test')",
            tests=2,
        )
    )
    project.run("-n2", "--timeout=10").expect("2 passed")
    assert project.notes("log") == ["test", "test", "down"]


def test_a_failing_teardown_fails_the_run(project):
    project.tests(suite("yield; raise KeyError('at the end')"))
    project.run("-n2").expect("4 passed, 1 error", "KeyError: 'at the end'")


@pytest.mark.start_methods("fork", "spawn")
@pytest.mark.parametrize("fault", ["os._exit(1)", "hang()"])
def test_its_processes_survive_their_worker_and_end_with_the_run(project, fault):
    body = f"n or (sleeper('own'), {fault}); os.kill(shared, 0); assert not os.path.exists(f'/proc/{{noted(\"pids\")[1]}}')"
    project.tests(suite("yield sleeper('server').pid; note('down')", body))
    result = project.run("--timeout=1", "--warden-leaks=fail", "-Wignore")
    result.expect("1 failed, 3 passed", "did not run: worker 0 was killed")
    assert "leaked" not in result.out


@pytest.mark.quick
def test_the_primitive(tmp_path):
    keys = ["", "../up", "A", "a", "x" * 5000, "\udc80"]
    for expected in (range(6), range(6)):
        counter = iter(range(6))
        assert [run_once(key, tmp_path / "new", counter.__next__) for key in keys] == list(expected)
    assert next(counter) == 0
    assert run_once("tuple", tmp_path, lambda: (1, {2: 3})) == [1, {"2": 3}]
    for _ in range(2):
        with pytest.raises(RunOnceError, match="cannot be shared"):
            run_once("set", tmp_path, set)
