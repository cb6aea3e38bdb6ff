import resource

import pytest


def test_a_flood_of_output_is_cut_and_says_so(project):
    project.tests("""
        def test_floods():
            print("the beginning")
            for _ in range(300):
                os.write(1, b"x" * 2**20)
            print("the end")
            raise ValueError("y" * 2**24)
    """)
    result = project.run("--tb=native").expect("1 failed", "the beginning", "the end")
    assert "bytes cut here]" in result.out
    assert "characters cut here]" in result.out
    assert len(result.out) < 20 << 20


def test_an_endless_flood_is_killed_without_exhausting_the_controller(project):
    project.conftest("""
        import resource
        def pytest_unconfigure():
            note("peak", resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
    """).tests("""
        def test_floods():
            while True: os.write(1, b"x" * 2**20)
    """)
    project.run("--timeout=0.5").expect("1 failed", "bytes cut here]")
    with open("/dev/null", "w") as null:
        assert project.run("--timeout=1", "-s", stdout=null).code == 1
    assert max(project.notes("peak")) < 400_000


@pytest.mark.start_methods("fork", "spawn")
def test_a_worker_whose_tree_passes_the_memory_limit_is_killed(project):
    project.tests("""
        GROW = "import time; held = b'x' * 2**29; time.sleep(3600)"
        def test_greedy_child(): subprocess.run([sys.executable, "-c", GROW])
        def test_greedy(): exec(GROW)
        def test_modest(): time.sleep(0.2)
    """)
    result = project.run("--warden-max-memory=300M").expect(
        "2 failed, 1 passed", "limit of 300 MiB"
    )
    assert "FAILED test_it.py::test_greedy_child - Memory limit: worker 0" in result.out


def test_many_workers_fit_a_low_limit_of_descriptors(project):
    project.tests("@pytest.mark.parametrize('n', range(60))\ndef test_a(n): pass")
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    limit = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (256, hard))}
    project.run("-n60", **limit).expect("60 passed")
