"""Each collected test runs exactly once, however awkward its id or its parameters."""

import re

import pytest


def without_durations(output):
    return re.sub(r" in [\d.]+s.*|=+", "", output)


@pytest.mark.parametrize("start", ["auto", "fork", "spawn"])
@pytest.mark.parametrize(
    "values",
    ['{(word, 1) for word in "abcdefghijkl"}', "{(None, int, n) for n in range(12)}"],
    ids=["strings", "addresses"],
)
def test_parameters_from_a_set(project, start, values):
    project.tests(f"""
        os.getpid()
        @pytest.mark.parametrize("case", list({values}))
        def test_case(case):
            note("ran", repr(case))
            time.sleep(0.05)
    """)
    project.run("-n3", f"--warden-start={start}").expect("12 passed")
    assert len(set(project.notes("ran"))) == 12


@pytest.mark.quick
def test_random_ids_stay_on_one_worker(project):
    project.tests("""
        import uuid
        @pytest.mark.parametrize("name", [uuid.uuid4().hex for _ in range(8)])
        def test_random(name):
            note("ran", name)
            wait_for("second")
        @pytest.mark.parametrize("n", range(8))
        def test_fixed(n): note("second")
    """)
    cases = project.run("-n2").expect("16 passed").cases
    assert [name[12:-1] for name, _ in cases[8:]] == sorted(project.notes("ran"))


def test_random_ids_outlive_the_worker_that_collected_them(project):
    project.tests("""
        import uuid
        def test_crash(): os._exit(1)
        @pytest.mark.parametrize("name", [uuid.uuid4().hex for _ in range(3)])
        def test_random(name): note("ran", name)
    """)
    project.run().expect("1 failed, 3 passed")
    assert len(set(project.notes("ran"))) == 3


def test_a_test_that_no_remaining_worker_has_fails(project):
    project.tests("""
        def test_crash(): note("crashed"); os._exit(1)
        if not noted("crashed"):
            def test_only_in_the_first(): pass
    """)
    project.run().expect("2 failed", "did not collect this test")


def test_duplicate_ids(project):
    project.tests("def test_twice(): note('ran')")
    project.run("-n2", "--keep-duplicates", "test_it.py", "test_it.py").expect("2 passed", "[2/2]")
    assert len(project.notes("ran")) == 2


def test_hostile_ids(project):
    escaping = "disable_test_id_escaping_and_forfeit_all_rights_to_community_support"
    project.tests(r"""
        @pytest.mark.parametrize("text", ["nul\0", "\udc80", "two\nlines", "\x1b[2J", "x" * 200_000])
        def test_id(text): note("ran", len(text))
    """)
    for _ in range(2):
        out = (
            project.run("-n2", f"-o{escaping}=1")
            .expect("5 passed", r"test_id[two\nlines] PASSED")
            .out
        )
        assert "\x1b" not in out
    assert len(project.notes("ran")) == 10


@pytest.mark.start_methods("fork", "spawn")
def test_no_idle_worker_is_started(project):
    project.conftest("""
        def pytest_sessionfinish(session):
            note("finished", worker())
    """).tests("def test_a(): pass\ndef test_b(): pass")
    project.run("-n8").expect("2 passed", "with 2 worker(s)", "across 2 worker(s)")
    project.run("-n8", "-k", "test_a").expect("1 passed, 1 deselected", "across 1 worker(s)")
    assert sorted(filter(None, project.notes("finished"))) == ["gw0", "gw0", "gw1"]


@pytest.mark.parametrize(
    "flag", ["--collect-only", "--fixtures", "--setup-plan", "--help", "--markers"]
)
def test_a_run_without_tests_is_plain_pytests(project, flag):
    project.conftest("note('loaded')").tests("def test_a(tmp_path): pass")
    supervised = project.run("-n2", flag)
    assert project.notes("loaded") == [True]
    plain = project.plain(flag)
    assert supervised.code == plain.code == 0
    assert without_durations(supervised.out) == without_durations(plain.out)


def test_modules_are_compiled_ahead_without_losing_their_warnings(project):
    project.write(
        "test_a.py",
        """
        import glob
        while len(os.sched_getaffinity(0)) > 1 and not glob.glob("__pycache__/test_b.*.pyc"):
            time.sleep(0.01)
        """,
    )
    project.write("test_b.py", "assert worker()\ndef test_b(): assert [1] == [2]")
    project.write("test_c.py", "def test_c(): assert (False, 'a tuple')")
    project.write("test_d.py", "def test_d(: pass")
    result = project.run("--continue-on-collection-errors")
    result.expect("1 failed, 1 passed, 1 warning, 1 error", "At index 0 diff", "always true")


@pytest.mark.parametrize("cases", ["[Case(n) for n in order]", "order, ids=list('abcdef')"])
def test_equal_ids_with_other_values_in_each_worker_run_each_value_once(project, cases):
    project.tests(f"""
        class Case:
            def __init__(self, number): self.number = number
        order = list(range(6))[:: -1 if worker() == "gw1" else 1]
        @pytest.mark.parametrize("case", {cases})
        def test_it(case): note("ran", getattr(case, "number", case)); time.sleep(0.1)
    """)
    project.run("-n2").expect("6 passed")
    assert sorted(project.notes("ran")) == list(range(6))
