"""A timeout counts wherever code sets it, and gives way to a debugger that code attaches."""

import pytest

HANGS = "def test_hangs(prepared): hang()"
PREPARED = "@pytest.fixture\ndef prepared(request): pass\n"
MARK = "add_marker(pytest.mark.timeout(0.5))"


@pytest.mark.parametrize("workers", ["-n1", "-n2"])
@pytest.mark.parametrize(
    "conftest",
    [
        PREPARED + "def pytest_configure(config): config.option.timeout = 0.5",
        PREPARED + "os.environ['PYTEST_TIMEOUT'] = '0.5'",
        PREPARED + f"def pytest_runtest_setup(item): item.{MARK}",
        f"@pytest.fixture\ndef prepared(request): request.node.{MARK}",
        f"@pytest.fixture\ndef marks(request): request.node.{MARK}\n@pytest.fixture\ndef prepared(marks): hang()",
    ],
)
def test_a_timeout_from_code_is_a_deadline(project, conftest, workers):
    result = project.conftest(conftest).tests(HANGS).run(workers)
    assert (result.code, "Timeout: the test exceeded 0.5s" in result.out) == (1, True)


@pytest.mark.parametrize("seconds", [30, 0, -1])
def test_a_marker_from_a_fixture_replaces_the_flag(project, seconds):
    project.tests(f"""
        @pytest.fixture
        def slow(request): request.applymarker(pytest.mark.timeout({seconds}))
        def test_slow(slow): time.sleep(1.3)
    """)
    project.run("--timeout=1").expect("1 passed")


@pytest.mark.parametrize("plugins", [[], ["timeout"]])
def test_pytest_timeouts_hooks_are_called(project, plugins):
    project.plugins += plugins
    project.conftest("""
        def pytest_timeout_set_timer(item, settings): note("timer", [item.name, settings.timeout])
        def pytest_timeout_cancel_timer(item): note("timer", item.name)
    """).tests("def test_a(): pass\n@pytest.mark.timeout(0.5)\ndef test_b(): hang()")
    project.run("--timeout=30").expect("1 failed, 1 passed")
    assert project.notes("timer") == [["test_a", 30], "test_a", ["test_b", 0.5], "test_b"]


def test_a_hooks_own_timer_goes_first_and_warden_stands_behind_it(project):
    project.conftest("def pytest_timeout_set_timer(): return True")
    project.tests("def test_slow(): time.sleep(0.7)\ndef test_hangs(): hang()")
    project.run("--timeout=0.3", "--warden-grace=2").expect("1 failed, 1 passed", "exceeded 2.3s")


@pytest.mark.parametrize(
    ("args", "counts"),
    [([], "2 passed"), (["--timeout-disable-debugger-detection"], "1 failed, 1 passed")],
)
def test_a_debugger_that_attaches_during_a_test_stops_its_deadline(project, args, counts):
    project.tests("""
        import bdb
        class Debugger(bdb.Bdb):
            def user_line(self, frame): time.sleep(1.5); self.set_continue()
        def test_debugged():
            Debugger().set_trace()
            note("went on")
        def test_next(): pass
    """)
    project.run("--timeout=0.5", *args).expect(counts)
