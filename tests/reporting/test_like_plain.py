import re
from xml.etree import ElementTree

import pytest

MIXED = """
    import logging, warnings
    class Custom(UserWarning):
        def __init__(self, a, b): self.text = f"{a} and {b}"
        def __str__(self): return self.text
    warnings.warn("at import")
    @pytest.fixture
    def broken(): raise KeyError("set-up")
    @pytest.fixture
    def dirty():
        yield
        raise KeyError("function teardown")
    @pytest.fixture(scope="module")
    def module():
        yield
        raise KeyError("module teardown")
    def test_fails():
        print("out"); print("err", file=sys.stderr); logging.error("log")
        assert [1, 2] == [1, 3]
    def test_warns(): warnings.warn(Custom(1, 2))
    def test_error(broken): pass
    def test_both(dirty): raise ValueError("\\udc80") from OSError("cause")
    @pytest.mark.xfail(strict=True)
    def test_strict(): pass
    @pytest.mark.xfail(reason="known")
    def test_xpass(): pass
    def test_skips(): pytest.skip("why")
    def test_deselected(): pass
    def test_unknown_fixture(nothing): pass
    def test_last(module): pass
"""


def comparable(text):
    lines = [line for line in text.splitlines() if not line.startswith("warden:")]
    return re.sub(r' in [\d.]+s|(time|timestamp)="[^"]*"|0x[0-9a-f]+', "", "\n".join(lines))


@pytest.mark.quick
@pytest.mark.start_methods("fork", "spawn")
def test_the_whole_output_and_junit_are_the_same(project):
    project.conftest("import warnings\nwarnings.warn('in the conftest')").tests(MIXED)
    project.write("pytest.ini", "[pytest]\nunknown_key = 1\njunit_logging = all")
    project.write("test_skipped.py", "pytest.skip('whole file', allow_module_level=True)")
    project.write("test_broken.py", "print('importing')\nimport nowhere")
    args = ["-q", "-rA", "--tb=short", "-k", "not deselected", "--continue-on-collection-errors"]
    project.plain(*args)  # So that both runs below have the same bytecode.
    plain = project.plain(*args)
    expected = comparable(plain.out), comparable(project.junit_file.read_text()), plain.code
    result = project.run(*args)
    assert (
        comparable(result.out),
        comparable(project.junit_file.read_text()),
        result.code,
    ) == expected


def test_errors_in_the_teardown_of_several_scopes(project):
    project.tests("""
        def failing(scope):
            def fixture():
                yield
                raise KeyError("from the " + scope)
            return pytest.fixture(fixture, scope=scope)
        a, b, c = map(failing, ["function", "module", "session"])
        def test_a(a, b, c): pass
    """)
    out = project.same_as_plain().expect("1 passed, 1 error", "(3 sub-exceptions)").out
    assert re.findall(r"KeyError: 'from the (\w+)", out)[:3] == ["session", "module", "function"]


def test_subtests(project):
    project.tests("""
        import unittest
        class Case(unittest.TestCase):
            def test_unittest(self):
                for n in range(2):
                    with self.subTest(n=n): self.assertEqual(n, 0)
        if pytest.version_tuple >= (9,):
            def test_fixture(subtests):
                for n in range(2):
                    with subtests.test("case", n=n): assert n == 0
    """)
    summary = project.plain("-q").out.partition("short test summary")[2]
    assert comparable(summary) in comparable(project.run("-q").out)
    project.same_as_plain()


@pytest.mark.start_methods("fork", "spawn")
def test_the_header_is_the_same(project):
    project.conftest("def pytest_report_collectionfinish(items): return f'{len(items)} of them'")
    project.tests("def test_a(): pass\ndef test_b(): pass")
    project.write("test_skipped.py", "pytest.skip('whole file', allow_module_level=True)")
    header = project.plain("-k", "test_a").out.partition("\n\n")[0]
    assert "collected 2 items / 1 deselected / 1 skipped / 1 selected\n1 of them" in header
    assert project.run("-k", "test_a").out.startswith(header)


@pytest.mark.start_methods("fork", "spawn")
def test_an_ini_key_of_a_conftest_deep_down(project):
    project.write("a/b/conftest.py", "def pytest_addoption(parser): parser.addini('deep', '')")
    project.write("a/b/test_it.py", "def test_a(): pass").write("pytest.ini", "[pytest]\ndeep = 1")
    project.same_as_plain("--strict-config").expect("1 passed")


@pytest.mark.start_methods("fork", "spawn")
@pytest.mark.parametrize("args", [[], ["-x"], ["--continue-on-collection-errors"]])
def test_a_collection_error(project, args):
    project.tests("def test_a(): note('ran')").write("test_broken.py", "import nowhere")
    result = project.same_as_plain(*args)
    assert "No module named 'nowhere'" in result.out
    assert bool(project.notes("ran")) == (args == ["--continue-on-collection-errors"])


@pytest.mark.start_methods("fork", "spawn")
@pytest.mark.parametrize("args", [[], ["missing.py"], ["helpers.py::nothing"], ["-k", "a and"]])
def test_nothing_to_run(project, args):
    # Otherwise buffering decides whether an error or the last line comes first in the pipe.
    project.env["PYTHONUNBUFFERED"] = "1"
    plain, result = project.plain("-q", *args), project.run("-q", "-n2", *args)
    assert (result.code, comparable(result.out)) == (plain.code, comparable(plain.out))


@pytest.mark.start_methods("fork", "spawn")
def test_a_conftest_that_cannot_be_imported(project):
    project.conftest("import nowhere")
    plain, result = project.plain(), project.run("-n2")
    assert (result.code, result.out) == (plain.code, plain.out)


def test_any_value_in_a_report(project):
    project.conftest("""
        @pytest.hookimpl(wrapper=True)
        def pytest_runtest_makereport():
            report = yield
            report.lock, report.cycle = threading.Lock(), []
            report.cycle.append(report.cycle)
            return report
    """).tests("""
        import enum, numpy, pathlib
        class Colour(enum.IntEnum): RED = 1
        def test_records(record_property, record_testsuite_property, record_xml_attribute):
            values = [numpy.float64(0.5), Colour.RED, pathlib.Path("a"), [pathlib.Path("a")], "\\udc80", 1]
            for value in values:
                record_property("value", value)
            record_testsuite_property("suite", Colour.RED)
            record_xml_attribute("assertions", 3)
    """)
    args = ["-ojunit_family=xunit1", "-Wignore"]
    expected = comparable(ElementTree.tostring(project.plain(*args).junit, "unicode"))
    assert comparable(ElementTree.tostring(project.run(*args).junit, "unicode")) == expected
    assert 'assertions="3"' in expected


def test_durations(project):
    project.tests("def test_slow(): time.sleep(0.2)\ndef test_quick(): pass")
    out = project.run("-n2", "--durations=0").out
    assert float(re.search(r"([\d.]+)s call +test_it.py::test_slow", out)[1]) >= 0.2


@pytest.mark.start_methods("fork", "spawn")
def test_last_failed_and_failed_first(project):
    project.tests("""
        def test_a(): note("ran", "a")
        def test_b(): note("ran", "b"); assert noted("mended")
        def test_c(): note("ran", "c"); noted("mended") or os._exit(1)
    """)
    project.run("-n2").expect("2 failed, 1 passed")
    project.forget_notes()
    project.run("--ff").expect("2 failed, 1 passed", "rerun previous 2 failures first")
    assert project.notes("ran") == ["b", "c", "a"]
    project.note("mended").run("--lf", "-n2").expect("2 passed")
    project.run("--lf").expect("3 passed", "no previously failed tests")


@pytest.mark.start_methods("fork", "spawn")
def test_a_mended_collection_error_leaves_last_failed(project):
    project.tests("import nowhere").run()
    project.tests("def test_a(): pass").run("--lf").expect("1 passed")
    project.run("--lf").expect("1 passed", "no previously failed tests")


@pytest.mark.start_methods("fork", "spawn")
def test_new_first(project):
    project.tests("def test_old(): note('ran', 'old')").run().expect("1 passed")
    project.write("test_z.py", "def test_new(): note('ran', 'new')")
    project.tests("def test_old(): note('ran', 'old')").run("--nf").expect("2 passed")
    assert project.notes("ran") == ["old", "new", "old"]


@pytest.mark.start_methods("fork", "spawn")
def test_stepwise(project):
    project.tests("""
        def test_a(): pass
        def test_b(): assert noted("mended")
        def test_c(): pass
    """)
    project.run("--sw", "-n2").expect("1 failed, 1 passed", "continuing from this test", code=2)
    project.note("mended")
    project.run("--sw", "-n2").expect("2 passed, 1 deselected", "skipping 1 already passed")
