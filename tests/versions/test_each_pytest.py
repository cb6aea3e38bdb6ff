"""What leans on pytest's private API. CI runs these under every minor version that is claimed."""

import re

import pytest
from terminals import Terminal

LONG = """
    @pytest.fixture(scope="module")
    def module(): yield
    @pytest.mark.parametrize("n", range(250))
    def test_many(n, module): assert n != 100
    @pytest.mark.xfail
    def test_known(): assert False
"""
CONFTEST = """
    def pytest_report_header(config): return "a header"
    def pytest_terminal_summary(terminalreporter): terminalreporter.write_line("a summary")
    def pytest_runtest_teardown(nextitem): pass
"""
COUNTS = "1 failed, 250 passed, 1 xfailed"


@pytest.fixture
def long(project):
    project.env["COLUMNS"] = "80"
    return project.conftest(CONFTEST).tests(LONG).write("test_z.py", "def test_last(): pass")


def progress(result):
    return re.findall(r"^(?:\S+\.py )?[.Fx]+ *\[ *\d+%\]$", result.out, re.MULTILINE)


@pytest.mark.parametrize("args", [["-q"], ["--warden-output=dots"]])
def test_one_workers_dots_are_pytests(long, args):
    plain = progress(long.plain(*args))
    assert len(plain) >= 4
    assert progress(long.run(*args).expect(COUNTS, "a summary")) == plain


def test_the_progress_ends_once_though_two_tests_end_last(project):
    project.tests("""
    @pytest.fixture
    def together():
        yield
        note("ending")
        while len(noted("ending")) < 2: time.sleep(0.01)
        time.sleep(0.1)
    @pytest.mark.parametrize("n", range(2))
    def test_it(n, together): pass
    """)
    assert project.run("-n2", "-q").out.count("[100%]") == 1


@pytest.mark.parametrize("args", [["-q"], ["--warden-output=dots"], ["-v"]])
def test_several_workers(long, args):
    result = long.run("-n3", *args).expect(COUNTS, "a summary")
    assert len(result.cases) == 252
    if args != ["-v"]:
        assert "".join(progress(result)).count(".") == 250


@pytest.mark.quick
def test_a_timeout_and_a_crash_and_then_last_failed(project):
    project.conftest(CONFTEST).tests("""
        def test_hangs(tmp_path): print("printed"); noted("again") or hang()
        def test_crashes(): noted("again") or os._exit(1)
        def test_passes(): pass
    """)
    project.run("--timeout=1").expect("2 failed, 1 passed", "a header", "\nprinted\n")
    project.note("again").run("--lf").expect("2 passed", "rerun previous 2")


@pytest.mark.quick
@pytest.mark.interpreter
def test_a_breakpoint_opens_a_prompt(project):
    terminal = Terminal(project.tests("def test_stops(): breakpoint(); pass"), "--timeout=30")
    terminal.expect("(Pdb) ")
    terminal.type("c\n")
    terminal.wait().expect("1 passed")


@pytest.mark.interpreter
def test_two_fixtures_that_fail_in_one_teardown(project):
    project.tests("""
        @pytest.fixture
        def first():
            yield
            raise KeyError("first")
        @pytest.fixture
        def second():
            yield
            raise KeyError("second")
        def test_it(first, second): pass
        def test_other(): pass
    """)
    project.same_as_plain().expect("2 passed, 1 error", "KeyError: 'first'", "KeyError: 'second'")
