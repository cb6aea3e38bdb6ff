"""Counted resources and cores: what tests hold, and what may run beside them."""

import json

import pytest

TIMED = """
    from pytest_warden.coordination import needs_resource
    @pytest.fixture(autouse=True)
    def timed(request, warden_slots):
        note("events", ["+", request.node.name, warden_slots])
        time.sleep(0.05)
        yield
        note("events", ["-", request.node.name, warden_slots])
"""


def moments(project):
    """After each start and end: the running tests, with their slots."""
    running = {}
    for sign, name, slots in project.notes("events"):
        running = {**running, name: slots}
        if sign == "-":
            del running[name]
        yield running


def test_no_slot_is_held_twice_and_other_tests_run_meanwhile(project):
    project.write("pytest.ini", "[pytest]\nwarden_resource = gpu = 1\n  port=2")
    project.tests(f"""{TIMED}
    @pytest.fixture
    @needs_resource("port")
    def server(warden_slots): return 8000 + warden_slots["port"][0]
    @pytest.mark.parametrize("n", [
        pytest.param(n, marks=pytest.mark.warden_resource("gpu", 1 + n % 3)) for n in range(12)])
    def test_gpu(n, warden_slots): assert len(warden_slots["gpu"]) == 1 + n % 3
    @pytest.mark.warden_lock("gpu")
    def test_all(warden_slots): assert warden_slots == dict(gpu=(0, 1, 2))
    @pytest.mark.parametrize("n", range(8))
    def test_server(n, server): assert server in (8000, 8001)
    @pytest.mark.parametrize("n", range(30))
    def test_free(n, warden_slots): assert warden_slots == dict()
    """)
    project.run("-n4", "--warden-resource=gpu=3").expect("51 passed")
    assert project.python("-m", "pytest_warden", "replay").code == 0
    for running in moments(project):
        held = [(k, slot) for slots in running.values() for k in slots for slot in slots[k]]
        assert len(held) == len(set(held))
    kinds = [sorted(name[:8] for name in running) for running in moments(project)]
    assert any("test_gpu" in it and "test_fre" in it for it in kinds)
    assert any(it.count("test_gpu") > 1 for it in kinds)
    project.plain("--warden-resource=gpu=3").expect("51 passed")


def test_a_test_with_cores_keeps_that_many_workers(project):
    project.tests(f"""{TIMED}
    @pytest.mark.parametrize("cores", [
        pytest.param(c, id=f"{{n}}-{{c}}", marks=pytest.mark.warden_cpus(c))
        for n, c in enumerate([1, 1, 1, 1, 1, 2, 1, 1, 1, 1, 1, 9] * 4)])
    def test_it(cores): pass
    """)
    project.run("-n3").expect("48 passed")
    cores = [[min(int(name[-2]), 3) for name in running] for running in moments(project)]
    assert max(map(sum, cores)) == 3


def test_a_kill_gives_back_what_the_test_held(project):
    project.tests("""
    pytestmark = [pytest.mark.warden_resource("gpu", 2), pytest.mark.warden_cpus(2)]
    def test_crashes(): os.abort()
    @pytest.mark.timeout(0.2)
    def test_hangs(): time.sleep(60)
    def test_passes(warden_slots): assert warden_slots["gpu"] == (0, 1)
    """)
    project.run("-n2", "--warden-resource=gpu=2").expect("2 failed, 1 passed")


@pytest.mark.parametrize(
    ("mark", "flag", "error"),
    [
        ("warden_resource('tpu')", "gpu=2", "::test_b needs the resource 'tpu', which is not"),
        ("warden_resource('gpu', 3)", "gpu=2", "::test_b needs 3 of the resource 'gpu', whose"),
        ("warden_resource('gpu', 0)", "gpu=2", "::test_b: @pytest.mark.warden_resource takes"),
        ("warden_cpus('4')", "gpu=2", "::test_b: @pytest.mark.warden_cpus takes"),
        ("warden_cpus(4)", "gpu", "--warden-resource takes NAME=CAPACITY"),
    ],
)
def test_a_bad_need_is_a_usage_error_before_any_test_runs(project, mark, flag, error):
    project.tests(f"def test_a(): note('ran')\n@pytest.mark.{mark}\ndef test_b(): pass")
    result = project.run("-n2", f"--warden-resource={flag}")
    assert (result.code, project.notes("ran")) == (4, [])
    assert error in result.out


def test_a_fixture_with_a_need_cannot_be_asked_for_at_run_time(project):
    project.tests("""
    from pytest_warden.coordination import needs_resource
    @pytest.fixture
    @needs_resource("gpu")
    def device(warden_slots): return warden_slots["gpu"]
    @pytest.mark.skipif(True, reason="too few")
    @pytest.mark.warden_resource("gpu", 8)
    def test_skipped(): pass
    def test_late(request): request.getfixturevalue("device")
    """)
    project.run("--warden-resource=gpu=1").expect("1 failed, 1 skipped", "asked for it at run time")


def test_the_report_shows_the_wait_and_what_more_would_save(project):
    project.tests("""
    @pytest.mark.warden_resource("gpu", 2)
    @pytest.mark.parametrize("n", range(8))
    def test_it(n): time.sleep(0.2)
    """)
    result = project.run(
        "-n2", "--warden-resource=gpu=2", "--poolwatch", "--poolwatch-json=report.json"
    )
    result.expect("8 passed", "Idle for lack of gpu", "wall time with 4 of gpu")
    report = json.loads((project.path / "report.json").read_text())["warden"]
    [gpu] = report["resources"]
    assert (gpu["name"], gpu["capacity"]) == ("gpu", 2)
    assert gpu["idle_seconds"] > 1.2
    assert gpu["wall_seconds_with_double"] < report["wall_seconds"] - 0.5
