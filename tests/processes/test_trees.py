import os
import signal
import subprocess
from pathlib import Path

import pytest
from harness import children

# Each case has the code that starts a process and waits for it, and a text that the failure lists.
CHILDREN = {
    "child": ("sleeper('label')", "label"),
    "setsid": ("sleeper('label', start_new_session=True)", "label"),
    "daemon": (
        "shell('(setsid env -i /bin/sleep 3601 &) &', '/bin/sleep 3601')",
        "/bin/sleep 3601",
    ),
    "deaf": ("shell('trap \"\" TERM; sleep 3602', 'sleep 3602')", "sleep 3602"),
    "breeding": ("shell('while :; do setsid sleep 3603 & sleep 0.01; done', 'sleep 3603')", "3603"),
    "fleeing": ("subprocess.run([sys.executable, '-c', FLEE])", "Timeout|Crash"),
}
CONFTEST = r"""
    FLEE = "import os, time\nfor _ in range(10**5):\n os.fork() and os._exit(0); os.setsid()"
    def commands():
        "The command line of each process that works in the project's folder."
        for process in pathlib.Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):
                if os.readlink(process / "cwd") == os.getcwd():
                    yield (process / "cmdline").read_text().replace("\0", " ").strip()
    def shell(script, awaited):
        subprocess.Popen(["sh", "-c", script])
        while awaited not in commands(): time.sleep(0.01)
"""


@pytest.mark.start_methods("fork", "spawn")
@pytest.mark.parametrize("end", ["hang()", "os._exit(1)"])
@pytest.mark.parametrize(("code", "listed"), CHILDREN.values(), ids=CHILDREN)
def test_the_tree_is_gone_before_the_next_test(project, code, listed, end):
    project.conftest(CONFTEST).tests(f"""
        from conftest import FLEE, commands, shell
        def test_starts():
            {code}
            {end}
        def test_next():
            assert [line for line in commands() if "sleep" in line or "setsid" in line] == []
    """)
    result = project.run("--timeout=1.5" if end == "hang()" else "-ra").expect("1 failed, 1 passed")
    assert any(word in result.junit.findtext("testcase/failure") for word in listed.split("|"))


@pytest.mark.start_methods("fork", "spawn")
def test_a_neighbours_children_and_a_bystander_are_untouched(project):
    project.tests("""
        @pytest.mark.timeout(1)
        def test_hangs(): sleeper(); hang()
        def test_neighbour():
            child = sleeper()
            wait_for("reported")
            assert child.poll() is None
            child.kill(); child.wait()
    """).conftest(
        "def pytest_runtest_logreport(report): report.failed and not worker() and note('reported')"
    )
    bystander = subprocess.Popen(["sleep", "3600"])
    result = project.start("-n2").wait(survivors=True)
    assert project.survivors() == [bystander.pid]
    bystander.kill()
    bystander.wait()
    result.expect("1 failed, 1 passed")


@pytest.mark.start_methods("fork", "spawn")
def test_a_daemon_is_ended_though_every_keeper_above_it_was_killed(project):
    project.tests("""
        def test_a():
            os.system("(setsid env -i /bin/sleep 999 &)")
            note("in"); hang()
        def test_b(): pass
    """)
    run = project.start()
    project.wait_for("in")
    line = [run.process.pid]
    while below := [
        pid for pid in children(line[-1]) if b"sleep" not in Path(f"/proc/{pid}/comm").read_bytes()
    ]:
        line += below[:1]
    for pid in line[1:-1]:
        os.kill(pid, signal.SIGKILL)
    run.wait().expect("1 failed, 1 passed", "lost its keeper")
