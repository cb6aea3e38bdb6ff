"""Plugins that replace the way in which a test is run or reported."""

import re

import pytest

pytestmark = pytest.mark.needs("plugins")


def test_forked(project):
    project.plugins.append("pytest_forked")
    project.conftest("""
        # pytest-forked 1.7.5 cannot serialise the node ids of pytest 9.2, also in a plain run.
        import pytest_forked
        serialize = pytest_forked.serialize_report
        def with_a_text_id(report):
            return {k: v for k, v in serialize(report).items() if k != "_id"} | {"nodeid": report.nodeid}
        pytest_forked.serialize_report = with_a_text_id
    """).tests("""
        state = []
        def test_before(): pass
        @pytest.mark.forked
        @pytest.mark.parametrize("n", range(3))
        def test_isolated(n): state.append(n); assert state == [n]
        @pytest.mark.forked
        def test_fails(): assert "forked" == ""
        @pytest.mark.forked
        def test_crashes(): os.kill(os.getpid(), signal.SIGKILL)
        @pytest.mark.forked
        @pytest.mark.timeout(2, func_only=True)
        def test_fault(): eval(os.environ.get("FAULT", "1 / 0"))
        def test_after(): assert not state
    """)
    plain = project.plain().expect("3 failed, 5 passed")
    project.run("-n2").expect(plain.counts, "CRASHED with signal 9", "'forked'")
    project.env["FAULT"] = "hang()"
    result = project.run().expect(plain.counts, "CRASHED with signal 9", "exceeded 2s")
    assert result.cases == plain.cases


@pytest.mark.parametrize(
    ("plugin", "marker", "report"),
    [
        ("flaky", "flaky(max_runs=2)", r"^test_\w+ (?:passed|failed).*"),
        ("pytest-retry", "flaky(retries=1)", r"^\ttest_\w+ (?:passed|failed) .*"),
    ],
    ids=["flaky", "retry"],
)
def test_retries_and_their_report(project, plugin, marker, report):
    def read(result):
        project.forget_notes()
        return result.counts, result.cases, sorted(re.findall(report, result.out, re.M))

    project.plugins.append(plugin)
    project.tests(f"""
        @pytest.mark.{marker}
        def test_mends(): note("mends"); assert len(noted("mends")) == 2
        @pytest.mark.{marker}
        def test_never(): assert False
    """)
    expected = read(project.plain())
    assert expected[0].startswith("1 failed, 1 passed")
    assert len(expected[2]) == 4
    for workers in (1, 2):
        assert read(project.run(f"-n{workers}")) == expected


def test_subtests(project):
    """pytest has had pytest-subtests' feature since 9.0, and does not load that plugin."""
    project.tests("""
        import unittest
        def test_fixture(subtests):
            for n in range(3):
                with subtests.test(n=n): assert n != 1
        class TestCase(unittest.TestCase):
            def test_method(self):
                for n in range(3):
                    with self.subTest(n=n): self.assertNotEqual(n, 2)
    """)
    for workers in (1, 2):
        assert "SUBFAILED" in project.same_as_plain("-v", workers=workers).out


def test_cooperative_tests_are_refused_by_the_plugins_name(project):
    project.plugins.append("asyncio-cooperative")
    project.tests("@pytest.mark.asyncio_cooperative\nasync def test_a(): pass")
    for workers in ("-n1", "-n2"):
        result = project.run(workers)
        assert (result.code, "needs pytest-asyncio-cooperative" in result.out) == (4, True)
