import re

import pytest
from harness import is_alive

LEAKY = """
    @pytest.mark.parametrize("n", range(20))
    def test_some_leak(n):
        if n == 7: sleeper("first")
        if n == 8: os.system("(setsid env -i /bin/sleep 3601 &)")
        if n == 9: sleeper("\\x1b[2J")
"""


@pytest.mark.quick
@pytest.mark.start_methods("fork", "spawn")
def test_leaks_are_ended_and_listed_with_their_tests(project):
    out = (
        project.tests(LEAKY).run("-q", "-s", "-Wignore").expect("20 passed", "leaked processes").out
    )
    assert re.search(r"test_some_leak\[7\]\n  \d+: .* first\n", out)
    assert re.search(r"test_some_leak\[8\]\n  \d+: /bin/sleep 3601\n", out)
    assert "\x1b" not in out


def test_leaks_can_fail_the_run(project):
    project.tests(LEAKY).run("--warden-leaks=fail", "-Wignore").expect("20 passed, 1 error")
    project.run("--warden-leaks=fail", "-k", "12").expect("1 passed, 19 deselected")


@pytest.mark.start_methods("fork", "spawn")
def test_leaks_can_be_kept(project):
    run = project.tests(LEAKY).start("--warden-leaks=keep", "-s", "-Wignore")
    run.wait(survivors=True).expect("20 passed", "left running")
    assert all(map(is_alive, project.notes("pids")))
    assert len(project.survivors()) == 3


@pytest.mark.start_methods("fork", "spawn")
def test_multiprocessings_helpers_are_not_leaks(project):
    project.tests("""
        import multiprocessing
        @pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
        def test_pool(method):
            with multiprocessing.get_context(method).Pool(1) as pool:
                assert pool.apply(abs, [-1]) == 1
    """)
    project.run("--warden-leaks=fail").expect("3 passed")


@pytest.mark.start_methods("fork", "spawn")
def test_a_server_outlives_the_fixtures_of_the_worker_that_started_it(project):
    project.tests("""
        @pytest.fixture(scope="session")
        def server():
            yield sleeper()
            note("down")
        def test_starts(server): pass
        def test_uses():
            wait_for("down")
            time.sleep(0.2)
            os.kill(noted("pids")[0], 0)
    """)
    project.run("-n2", "-Wignore").expect("2 passed")
