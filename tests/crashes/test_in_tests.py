import pytest


@pytest.mark.start_methods("fork", "spawn")
@pytest.mark.parametrize(
    ("code", "cause", "has_stack"),
    [
        ("import ctypes; ctypes.string_at(0)", "signal 11 (SIGSEGV)", True),
        ("os.abort()", "signal 6 (SIGABRT)", True),
        ("os._exit(0)", "exit code 0", False),
        ("os.kill(os.getpid(), signal.SIGKILL)", "signal 9 (SIGKILL)", False),
        ("os.killpg(0, signal.SIGTERM)", "signal 15 (SIGTERM)", False),
    ],
)
def test_a_crash_fails_that_test_once(project, code, cause, has_stack):
    project.tests(f"""
        def test_before(): pass
        def test_crashes():
            note("ran"); print("said" + " out"); {code}
        def test_after(): pass
    """)
    result = project.run().expect("1 failed, 2 passed", "said out")
    failure = result.junit.find("testcase/failure")
    assert cause in failure.get("message")
    assert ("in test_crashes" in failure.text) == has_stack
    assert project.notes("ran") == [True]


@pytest.mark.start_methods("fork", "spawn")
def test_dozens_of_crashes_with_never_more_than_n_tests_at_once(project):
    project.tests("""
        @pytest.mark.parametrize("n", range(48))
        def test_some_crash(n):
            note("running", 1); time.sleep(0.01); note("running", -1)
            if n % 2: os._exit(1)
    """)
    assert len(project.run("-n3", "--tb=no").expect("24 failed, 24 passed").cases) == 48
    steps = project.notes("running")
    assert max(sum(steps[:n]) for n in range(len(steps))) <= 3


@pytest.mark.quick
@pytest.mark.start_methods("fork", "spawn")
def test_a_crash_is_seen_while_a_forked_child_holds_the_channel(project):
    project.tests("""
        def test_crashes():
            if os.fork() == 0: hang()
            os._exit(1)
        def test_after(): pass
    """)
    project.run().expect("1 failed, 1 passed", "Processes killed with it")


@pytest.mark.start_methods("fork", "spawn")
@pytest.mark.parametrize("child", ["pass", "sys.exit(0)", "assert False"])
def test_a_forked_child_that_runs_on_into_pytest_reports_nothing(project, child):
    project.tests(f"""
        @pytest.fixture(scope="session")
        def resource():
            yield
            note("down")
        def test_forks(resource):
            if pid := os.fork(): os.waitpid(pid, 0)
            else: {child}
        def test_after(resource): note("after")
    """)
    project.run().expect("2 passed")
    assert project.notes("after") == project.notes("down") == [True]


@pytest.mark.start_methods("fork", "spawn")
@pytest.mark.parametrize("capture", ["fd", "no"])
@pytest.mark.parametrize("span", ["3, 64", "3, 65536", "0, 3"])
def test_closing_descriptors_affects_that_test_at_most(project, span, capture):
    project.tests(f"""
        def test_before(): pass
        def test_closes(): os.closerange({span})
        def test_after(): print("out")
    """)
    cases = project.run(f"--capture={capture}").cases
    assert [case for case in cases if case[0] != "test_closes"] == [
        ("test_after", "passed"),
        ("test_before", "passed"),
    ]
    assert any(name == "test_closes" for name, _ in cases)


@pytest.mark.start_methods("fork", "spawn")
def test_writing_to_every_descriptor_changes_nothing(project):
    project.tests("""
        import contextlib, stat
        def test_scribbles():
            for fd in range(3, 1024):
                with contextlib.suppress(OSError):
                    if stat.S_ISSOCK(os.fstat(fd).st_mode):
                        note("written", os.write(fd, os.urandom(5000)))
        def test_after(): pass
    """)
    project.run().expect("2 passed")
    assert project.notes("written") == [5000]


@pytest.mark.quick
def test_changing_folder_or_patching_the_standard_library(project):
    project.tests("""
        import builtins, json, marshal, pickle, select, socket
        def test_moves(tmp_path): os.chdir(tmp_path)
        def test_clocks(monkeypatch):
            for name in "time", "monotonic", "perf_counter": monkeypatch.setattr(time, name, lambda: 1e12)
        def test_io(monkeypatch):
            for owner, names in [(os, "write read getpid"), (socket, "socket"), (marshal, "dumps loads"),
                                 (pickle, "dumps"), (json, "dumps"), (select, "select"), (builtins, "open")]:
                for name in names.split(): monkeypatch.setattr(owner, name, None)
            print("out")
        def test_environ(): [os.environ.pop(name) for name in list(os.environ) if "CURRENT" not in name]
        def test_alarm(): signal.signal(signal.SIGALRM, signal.SIG_IGN); signal.alarm(1)
    """)
    project.same_as_plain("--timeout=30", workers=1).expect("5 passed")


@pytest.mark.quick
def test_max_worker_restart_stops_the_run(project):
    project.tests("@pytest.mark.parametrize('n', range(9))\ndef test_crashes(n): os._exit(1)")
    project.run("--max-worker-restart=1").expect("2 failed", "more than 1 worker(s) crashed")
