import pytest

HANGS = {
    "python": "while True: pass",
    "sleep": "hang()",
    "lock": "lock = threading.Lock(); lock.acquire(); lock.acquire()",
    "read": "os.read(os.pipe()[0], 1)",
    "c with the gil": "hang_holding_the_gil()",
    "c without the gil": "import ctypes; m = bytes(64); [ctypes.CDLL(None).pthread_mutex_lock(m) for _ in 'ab']",
    "signals blocked": "signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals()); hang()",
    "stopped": "os.kill(os.getpid(), signal.SIGSTOP); hang_holding_the_gil()",
}


@pytest.mark.start_methods("fork", "spawn")
@pytest.mark.parametrize("code", HANGS.values(), ids=HANGS)
def test_a_hang_fails_with_its_stacks_output_and_log(project, code):
    project.tests(f"""
        import logging
        def background():
            signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
            threading.Event().wait()
        def test_hangs():
            threading.Thread(target=background, daemon=True).start()
            print("said" + " out"); print("said" + " err", file=sys.stderr); logging.error("said" + " log")
            {code}
        def test_next(): pass
    """)
    result = project.run("--timeout=0.7").expect(
        "1 failed, 1 passed", "said out", "said err", "said log"
    )
    failure = result.junit.find("testcase/failure")
    assert failure.get("message") == "Timeout: the test exceeded 0.7s"
    assert 'test_it.py", line 9, in test_hangs' in failure.text.splitlines()[3]
    assert "in background" in failure.text
    assert "pluggy" not in failure.text
    assert result.cases == [("test_hangs", "failure"), ("test_next", "passed")]


@pytest.mark.start_methods("fork", "spawn")
@pytest.mark.parametrize("capture", ["no", "sys"])
def test_a_hang_under_another_capture(project, capture):
    project.tests("def test_hangs():\n    print('said' + ' out')\n    hang()")
    project.run("--timeout=0.5", f"--capture={capture}").expect(
        "1 failed", "said out", "in test_hangs"
    )


@pytest.mark.quick
@pytest.mark.interpreter
def test_suspended_tasks_are_shown(project):
    project.tests("""
        import asyncio
        async def waits_for_ever(): await asyncio.Event().wait()
        def test_hangs(): asyncio.run(waits_for_ever())
    """)
    project.run("--timeout=0.5").expect("1 failed", "Task 'Task-1'", "in waits_for_ever")


@pytest.mark.parametrize("after", ["pass", "pytest.skip()", "pytest.xfail()", "hang()"])
def test_catching_the_interrupt_does_not_help(project, after):
    project.tests(f"""
        def test_catches():
            try: hang()
            except BaseException: {after}
        def test_next(): pass
    """)
    project.run("--timeout=0.3", "--warden-grace=1").expect("1 failed, 1 passed", "Timeout")


@pytest.mark.quick
@pytest.mark.start_methods("fork", "spawn")
def test_many_hangs_then_good_tests(project):
    project.tests("""
        @pytest.mark.parametrize("n", range(6))
        @pytest.mark.timeout(0.1)
        def test_hangs(n): note("ran", n); hang_holding_the_gil()
        @pytest.mark.parametrize("n", range(6, 12))
        def test_good(n): note("ran", n)
    """)
    project.run("-n2").expect("6 failed, 6 passed")
    assert len(set(project.notes("ran"))) == len(project.notes("ran"))


def test_a_slow_plugin_in_the_controller_does_not_delay_the_kill(project):
    project.conftest("""
        def pytest_runtest_logreport(report):
            if not worker() and report.when == "setup":
                wait_for("pids")
                while os.path.exists(f"/proc/{noted('pids')[0]}"): time.sleep(0.01)
    """).tests("def test_hangs(): sleeper(); hang_holding_the_gil()")
    project.run("-n2", "--timeout=1").expect("1 failed")


@pytest.mark.start_methods("fork", "spawn")
def test_start_up_is_never_charged_to_a_test(project):
    # Each import outlasts the timeout, which is long enough for an empty test on a busy machine.
    project.conftest("worker() and time.sleep(2.1)")
    project.tests("time.sleep(2.1)\ndef test_a(): pass\ndef test_b(): pass")
    project.run("-n2", "--timeout=2").expect("2 passed")


def test_func_only_leaves_fixtures_out(project):
    project.tests("""
        @pytest.fixture
        def slow():
            time.sleep(2.1); yield; time.sleep(2.1)
        @pytest.fixture
        def stuck(): hang()
        def test_quick(slow): pass
        def test_hangs(): hang()
        @pytest.mark.timeout(func_only=False)
        def test_whole(stuck): pass
    """)
    result = project.run("-n3", "--timeout=2", "-otimeout_func_only=true")
    assert result.cases == [
        ("test_hangs", "failure"),
        ("test_quick", "passed"),
        ("test_whole", "error"),
    ]


def test_the_session_timeout_is_a_hard_deadline(project):
    project.tests("""
        def test_a(): pass
        def test_hangs(): hang_holding_the_gil()
        def test_unrun(): pass
    """)
    result = project.run("--session-timeout=4").expect(
        "1 failed, 1 passed", "session-timeout: 4 sec"
    )
    assert result.cases == [("test_a", "passed"), ("test_hangs", "failure")]


def test_a_test_without_a_deadline_is_named_once_it_is_slow(project):
    """This takes a minute, since no option shortens the wait."""
    run = project.tests("def test_stuck(): wait_for('seen')").start("-n2", "-q")
    run.read_until("warden: test_it.py::test_stuck has been running for", timeout=120)
    project.note("seen")
    run.wait().expect("1 passed")


def test_a_wait_that_resumes_after_the_dump_is_interrupted_every_time(project):
    project.tests("""
        @pytest.fixture
        def resource():
            yield
            time.sleep(0.15); note("down")
        @pytest.mark.parametrize("n", range(24))
        def test_hangs(resource, n): threading.Event().wait()
    """)
    project.run("-n4", "--timeout=0.3", "-o", "timeout_func_only=true").expect("24 failed")
    assert len(project.notes("down")) == 24
