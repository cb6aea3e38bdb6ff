import os
import pty
import re

import pytest

SUITE = """
    def test_a(): pass
    def test_b(): os._exit(3)
    @pytest.mark.skip(reason="not today")
    def test_c(): pass
    @pytest.mark.xfail
    def test_d(): assert False
"""


def ours(result):
    return [line for line in result.out.splitlines() if re.match(r"warden:|\[\d+/", line)]


@pytest.mark.quick
def test_lines_replace_the_dots(project):
    result = project.tests(SUITE).run().expect("1 failed, 1 passed, 1 skipped, 1 xfailed")
    assert ours(result) == [
        "warden: starting run with 1 worker(s) (LPT scheduling)",
        "[1/4] worker 0 -> test_it.py::test_a STARTED",
        "[1/4] worker 0 -> test_it.py::test_a PASSED",
        "[2/4] worker 0 -> test_it.py::test_b STARTED",
        "[2/4] worker 0 -> test_it.py::test_b FAILED",
        "warden: worker 0 didn't finish its batch (2 test(s) left) "
        "-- recreating a fresh worker to pick them up",
        "[3/4] worker 1 -> test_it.py::test_c STARTED",
        "[3/4] worker 1 -> test_it.py::test_c SKIPPED",
        "[4/4] worker 1 -> test_it.py::test_d STARTED",
        "[4/4] worker 1 -> test_it.py::test_d XFAIL",
        "warden: distributed across 2 worker(s)",
    ]
    assert "%]" not in result.out


def test_verbose_adds_pytests_own_lines(project):
    result = project.tests(SUITE).run("-v")
    assert len(ours(result)) == 11
    assert re.search(r"^test_it.py::test_c SKIPPED \(not today\) +\[ 75%\]$", result.out, re.M)


def test_quiet_prints_only_the_dots(project):
    result = project.tests(SUITE).run("-q")
    assert ours(result) == []
    assert re.match(r"\.Fsx +\[100%\]\n", result.out)


def test_without_a_terminal_reporter(project):
    result = project.tests(SUITE).run("-p", "no:terminal")
    assert (result.code, result.out, len(result.cases)) == (1, "", 4)


def test_a_terminal_has_a_live_footer_that_is_gone_at_the_end(project):
    project.tests("def test_quick(): pass\ndef test_waits(): wait_for('seen')")
    project.env["TERM"] = "xterm"
    screen, terminal = pty.openpty()
    run = project.start(stdout=terminal, stderr=terminal)
    os.close(terminal)
    shown = b""
    while not re.search(rb"#\.+\] 1/2, about \d+s left.*\ds  worker 0  \S+test_waits", shown, re.S):
        shown += os.read(screen, 4096)
    project.note("seen")
    while b"2 passed" not in shown:
        shown += os.read(screen, 4096)
    assert run.wait().code == 0
    os.close(screen)
    assert b"/2, about" not in shown.rpartition(b"\x1b[J")[2]


@pytest.mark.start_methods("fork", "spawn")
def test_uncaptured_output_arrives_live_in_whole_lines(project):
    project.tests("""
        @pytest.mark.parametrize("name", ["left", "right"])
        def test_prints(name):
            for _ in range(300):
                os.write(1, name.encode())
                os.write(1, b" line\\n")
            print(name, "is waiting", file=sys.stderr)
            wait_for("seen")
            print("no newline", end="")
    """)
    run = project.start("-n2", "-s")
    run.read_until("left is waiting")
    run.read_until("right is waiting")
    project.note("seen")
    lines = run.wait().expect("2 passed").out.splitlines()
    assert [lines.count(line) for line in ("left line", "right line", "no newline")] == [
        300,
        300,
        2,
    ]


@pytest.mark.start_methods("fork", "spawn")
def test_live_logs_and_the_log_file(project):
    project.tests("""
        import logging
        def test_crash():
            logging.warning("before the crash")
            os._exit(1)
        @pytest.mark.parametrize("n", range(3))
        def test_logs(n): logging.warning("record %s", n)
    """)
    project.write("run.log", "an earlier run\n")
    result = project.run("-n2", "-olog_cli=1", "--log-file=run.log", "--log-format=<%(message)s>")
    expected = ["<before the crash>", "<record 0>", "<record 1>", "<record 2>"]
    assert sorted((project.path / "run.log").read_text().splitlines()) == expected
    assert [result.out.count(line) for line in expected[1:]] == [1, 1, 1]


@pytest.mark.start_methods("fork", "spawn")
def test_what_session_hooks_print_appears_once(project):
    project.conftest("""
        def pytest_configure(): print("configuring")
        def pytest_sessionfinish(): print("finishing")
    """).tests("""
        def test_a(capsys):
            with capsys.disabled():
                print("past the capture")
        def test_b(): pass
    """)
    out = project.run("-n2").expect("2 passed").out
    assert [out.count(text) for text in ("configuring", "finishing", "past the capture")] == [
        1,
        1,
        1,
    ]
