import json
import sys

import pytest
from harness import Run
from reports import read_report

SUITE = """
    import warnings
    warnings.warn("at import")
    @pytest.mark.parametrize("pair", {(letter, 1) for letter in "abcdefgh"})
    def test_set(pair): note("pairs", pair[0])
    @pytest.mark.warden_group("g")
    @pytest.mark.parametrize("n", range(4))
    def test_group(n): note("group", os.getppid())
    def test_fails(): print("said" + " out"); warnings.warn("in a test"); assert False
    def test_skips(): pytest.skip("no reason")
    @pytest.mark.xfail
    def test_xfails(): assert False
    @pytest.fixture
    def broken(): raise OSError
    def test_errs(broken): pass
    def test_unwanted(): pass
"""


def shard(project, number, count, *args):
    return project.run(f"--warden-shard={number}/{count}", *args)


def merge(project, *args):
    command = [sys.executable, "-m", "pytest_warden", "merge", f"--junitxml={project.junit_file}"]
    return Run(project, [*command, *args]).wait()


@pytest.mark.start_methods("fork", "spawn")
def test_merged_shards_equal_a_plain_run(project):
    project.tests(SUITE).write("test_absent.py", "pytest.importorskip('no_such_module')")
    plain = project.plain("-k", "not unwanted")
    expected = (plain.counts, plain.code, plain.cases)
    project.forget_notes()
    # One job's order, and its history, must not move a test to another job.
    project.conftest(
        "def pytest_collection_modifyitems(items): import random; random.Random(os.environ['JOB']).shuffle(items)"
    )
    for number in (1, 2, 3):
        project.env["JOB"] = str(number)
        shard(project, number, 3, "-k", "not unwanted")
    assert sorted(project.notes("pairs")) == list("abcdefgh")
    assert len(set(project.notes("group"))) == 1
    merged = merge(project, ".", "--timings=timings.json", "--poolwatch-json=out/run.json")
    assert (merged.counts, merged.code, merged.cases) == expected
    assert "said out" in merged.out
    assert len(read_report(project)["tests"]) == 16
    assert len(json.loads((project.path / "timings.json").read_bytes())) == 16


@pytest.mark.parametrize("form", [dict, lambda pairs: list(map(list, pairs))])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_timings_balance_the_parts(project, form, encoding):
    project.tests("@pytest.mark.parametrize('n', range(9))\ndef test_a(n): pass")
    timings = form((f"test_it.py::test_a[{n}]", 8 if n == 3 else 1) for n in range(9))
    (project.path / ".test_durations").write_text(json.dumps(timings), encoding=encoding)
    assert shard(project, 1, 2, "--warden-timings=.test_durations").cases == [
        ("test_a[3]", "passed")
    ]


@pytest.mark.quick
def test_without_timings_parts_are_even_and_an_empty_one_passes(project):
    project.tests("def test_a(): pass\ndef test_b(): pass")
    assert [(r.code, len(r.cases)) for r in (shard(project, k, 3) for k in (1, 2, 3))] == [
        (0, 1),
        (0, 1),
        (0, 0),
    ]
    merge(project, ".").expect("2 passed")


@pytest.mark.parametrize(
    ("args", "text"),
    [
        ("--warden-shard=0/2", "K from 1 to N"),
        ("--warden-shard=3", "K from 1 to N"),
        ("--warden-shard=1/2 --warden-timings=gone.json", "cannot read"),
        ("--warden-shard=1/2 --warden-timings=pytest.ini", "is not a JSON object"),
        ("--warden-shard=1/2 --warden-timings=bad.json", "'a' takes seconds, not -1"),
    ],
)
def test_bad_input_is_a_usage_error(project, args, text):
    result = project.write("bad.json", '{"a": -1}').run(*args.split())
    assert (result.code, text in result.out) == (4, True)


def test_merge_names_each_way_in_which_shards_can_disagree(project):
    project.tests("def test_a(): pass\ndef test_b(): pass\ndef test_c(): pass")
    first = "warden-shard-1-of-2.jsonl"
    shard(project, 1, 2)

    def fails(*texts, second=(), files=(first, "other.jsonl")):
        shard(project, 2, 2, "--warden-shard-results=other.jsonl", *second)
        result = merge(project, *files, "--timings=new.json")
        assert result.code == 1
        assert all(text in result.out for text in texts)
        assert result.junit.get("errors") == "1"
        assert not (project.path / "new.json").exists()

    fails("shard 2/2 is missing", "no run of 1 test(s): test_it.py::test_c", files=[first])
    fails(
        "shard 1/2 is repeated",
        "more than one run of 2 test(s)",
        files=[first, first, "other.jsonl"],
    )
    fails(
        "the collections of", "differ in 1 test(s): test_it.py::test_a", second=["-k", "not test_a"]
    )
    project.write("t.json", '{"test_it.py::test_c": 9, "test_it.py::test_a": 1}')
    fails("different timings", "more than one run", second=["--warden-timings=t.json"])
    whole = (project.path / first).read_bytes()
    (project.path / "cut.jsonl").write_bytes(whole[:-20])
    fails("cut.jsonl is cut short", files=["cut.jsonl", "other.jsonl"])
    project.env["PYTHONHASHSEED"] = "7"
    fails("the hash seeds differ: 0 in")
    result = merge(project, "pytest.ini")
    assert (result.code, "is not the result file of a shard" in result.out) == (4, True)


def test_a_shard_that_fails_outside_its_tests_fails_the_merge(project):
    project.tests("def test_leaks(): sleeper()")
    shard(project, 1, 1, "--warden-leaks=fail", "-Wignore")
    merge(project, ".").expect("1 passed, 1 error", "tests left processes running")


def test_timeouts_and_crashes_are_merged(project):
    project.tests("def test_hangs(): hang()\ndef test_crashes(): os._exit(0)\ndef test_a(): pass")
    for number in (1, 2):
        shard(project, number, 2, "--timeout=1")
    merge(project, ".").expect("2 failed, 1 passed", "Timeout: the test exceeded 1s", "exit code 0")


@pytest.mark.parametrize("workers", ["-n1", "-n2"])
def test_suite_properties_are_merged_from_a_shard_without_junit(project, workers):
    project.tests("def test_a(record_testsuite_property): record_testsuite_property('build', 7)")
    assert project.python("-m", "pytest", "-pwarden", "--warden-shard=1/1", workers).code == 0
    properties = merge(project, ".").junit.iter("property")
    assert [(p.get("name"), p.get("value")) for p in properties] == [("build", "7")]


def test_subtests_and_suite_properties_are_merged(project):
    project.tests("""
        import unittest
        def test_a(record_testsuite_property): record_testsuite_property("build", "7")
        class Case(unittest.TestCase):
            def test_b(self):
                for n in range(2):
                    with self.subTest(n=n): assert n
    """)
    plain = project.plain("-q")
    expected = (plain.counts, plain.code, plain.cases)
    for number in (1, 2):
        shard(project, number, 2, f"--warden-shard-results=out/{number}.txt")
    merged = merge(project, "out")
    assert (merged.counts, merged.code, merged.cases) == expected
    assert [(p.get("name"), p.get("value")) for p in merged.junit.iter("property")] == [
        ("build", "7")
    ]


@pytest.mark.parametrize("value", ["pathlib.Path(k)", "{'key': k}", "k"])
def test_parameters_that_change_places_fail_the_merge_but_fresh_ones_do_not(project, value):
    project.tests(f"""
        @pytest.mark.parametrize("v", [{value} for k in os.environ["ORDER"]], ids=range(2))
        def test_a(v): pass
    """)
    for orders, code in [(("ab", "ba"), 1), (("ab", "cd"), 0)]:
        for number, project.env["ORDER"] in enumerate(orders, 1):
            shard(project, number, 2)
        assert merge(project, ".").code == code


@pytest.mark.parametrize(
    ("suite", "code"), [("(", 2), ("def test_a(): pytest.exit('no', 7)", 7), ("", 5)]
)
def test_merge_exits_as_the_shards_did(project, suite, code):
    assert (shard(project.tests(suite), 1, 1).code, merge(project, ".").code) == (code, code)
