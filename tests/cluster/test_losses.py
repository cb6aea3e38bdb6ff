import signal

import pytest
from harness import is_alive, wait_until

pytestmark = pytest.mark.needs("namespaces", "plugins")

# The nodes must also start within this time, which takes several seconds on a busy machine.
CLUSTER_TIMEOUT = "--warden-cluster-timeout=20"

# On node b a test reports its call, and then hangs in teardown with a child.
SUITE = """
    @pytest.fixture
    def stuck_on_b():
        yield
        if os.environ["NODE"] == "b" and not noted("pids"):
            sleeper(start_new_session=True); hang()
    @pytest.mark.parametrize("n", range(20))
    def test_a(n, stuck_on_b): os.environ["NODE"] == "b" or wait_for("pids")
"""


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSTOP])
def test_a_lost_nodes_tests_go_elsewhere_and_count_once(cluster, number):
    project = cluster.add("a", "b").project.tests(SUITE)
    run = cluster.start(CLUSTER_TIMEOUT, "-Wignore")
    (pid,) = project.wait_for("pids")
    cluster.workers["b"].send_signal(number)
    result = cluster.finish(run).expect("20 passed", "node b (tcp:", "is lost")
    assert (len(set(result.cases)), len(result.cases), is_alive(pid)) == (20, 20, False)
    assert "did not finish, so the last files that its tests wrote are lost" in result.out


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT])
def test_nothing_outlives_the_controller(cluster, number):
    project = cluster.add("b").project.tests(
        "def test_a(): sleeper(start_new_session=True); hang()"
    )
    run = cluster.start(CLUSTER_TIMEOUT, "-Wignore")
    (pid,) = project.wait_for("pids")
    run.process.send_signal(number)
    assert cluster.finish(run).code == (2 if number == signal.SIGINT else -number)
    wait_until(lambda: not is_alive(pid))


def test_a_node_that_joins_late_gets_work(cluster):
    project = cluster.add("a").project.tests("""
        @pytest.mark.parametrize("n", range(2))
        def test_meets(n): note("nodes", os.environ["NODE"]); wait_for("nodes", 2)
    """)
    run = cluster.start()
    project.wait_for("nodes")
    cluster.add("b")
    cluster.finish(run).expect("2 passed")
    assert project.notes("nodes") == ["a", "b"]


def test_an_adaptive_cluster_grows_from_nothing_while_tests_wait(network):
    network.project.tests("""
        @pytest.mark.parametrize("n", range(100))
        def test_a(n):
            note("copies", os.getcwd())
            if len(set(noted("copies"))) < 2: time.sleep(0.5)
    """)
    network.start_adaptive()
    network.run().expect("100 passed", "across 2 worker(s)")


def test_a_cluster_without_nodes_ends_the_run(cluster):
    cluster.project.tests("def test_a(): pass")
    result = cluster.run("--warden-cluster-timeout=8")
    assert (result.code, "has no node that can run the tests" in result.out) == (2, True)


def test_a_frozen_scheduler_ends_the_run(cluster):
    project = cluster.add("a").project.tests("def test_a(): sleeper(); hang()")
    run = cluster.start(CLUSTER_TIMEOUT, "-Wignore")
    (pid,) = project.wait_for("pids")
    cluster.scheduler.send_signal(signal.SIGSTOP)
    assert (run.wait(survivors=True).code, is_alive(pid)) == (2, False)
