"""A run shows and records the same with the fast path as without it."""

import difflib
import os
import re
import shutil
from pathlib import Path
from xml.etree import ElementTree

import _pytest
import pytest

COLLECTION = """
    import functools, unittest
    from unittest import mock
    pytestmark = pytest.mark.usefixtures("seen")

    @pytest.fixture
    def seen(request):
        node = request.node
        yield
        note("seen", [node.nodeid, node.fixturenames, list(node.funcargs), list(node.keywords)])
    @pytest.fixture(params=[1, 2], scope="module")
    def wide(request): return request.param
    @pytest.fixture
    def doubled(value):
        yield value * 2
        print("torn down", value)
    def decorated(function): return functools.wraps(function)(lambda *a, **k: function(*a, **k))
    @decorated
    @pytest.fixture
    def hidden(): pass

    def test_default(tmp_path, other=1): pass
    def test_keyword(*, tmp_path, other=1): pass
    def test_wide(wide): pass
    @mock.patch("os.getcwd")
    def test_patched(getcwd, tmp_path): pass
    @pytest.mark.parametrize("value", [1, "é\\x01", pytest.param(3, marks=pytest.mark.skip)])
    def test_values(doubled, value, request): assert request.getfixturevalue("value") * 2 == doubled
    @pytest.mark.usefixtures()
    def test_uses_nothing(): pass
    def test_missing(nothing): pass
    def test_returns(): return 1
    async def test_async(): pass
    class TestBase:
        def test_method(self, tmp_path): pass
        @staticmethod
        def test_static(tmp_path): pass
        @classmethod
        def test_class(cls): pass
    class TestDerived(TestBase):
        class TestNested:
            def test_inner(self): pass
    class TestOwnHook:
        def pytest_generate_tests(self, metafunc): metafunc.parametrize("own", [1, 2])
        def test_own(self, own): pass
    class Case(unittest.TestCase):
        def test_skipped(self): self.skipTest("why")
        def test_fails(self): self.assertEqual(1, 2)
"""
RUNNING = """
    import logging, warnings
    apart = logging.getLogger("apart")
    apart.propagate = False

    @pytest.fixture
    def noisy():
        print("up"); apart.warning("up")
        yield
        os.write(2, b"down\\n"); logging.error("down")
    @pytest.fixture
    def broken():
        yield
        raise StopIteration

    def test_output(noisy, caplog):
        print("out"); os.system("echo child"); apart.error("apart")
        note("seen", [len(caplog.get_records(when)) for when in ("setup", "call")])
        note("seen", [caplog.messages, list(map(repr, logging.root.handlers))])
    def test_capsys(noisy, capsys): print("unread")
    def test_capfd(capfd):
        with capfd.disabled(): pass
        os.write(1, b"fd")
    def test_replaces_streams(): sys.stdout = None; os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
    def test_has_them_back(): print("back"); os.write(2, b"back")
    def test_teardown_error(broken): pass
    def test_stop_iteration(): next(iter(()))
    def test_exit(): sys.exit(3)
    def test_chain():
        try: {}["a"]
        except KeyError as error: raise ValueError(
            "b"
        ) from error
    def test_warns():
        for level in (1, 2, 3): warnings.warn(f"level {level}", stacklevel=level)
        note("seen", repr(warnings.filters))
        warnings.simplefilter("ignore")
    def test_warns_again(): warnings.warn("again", DeprecationWarning); warnings.warn("fatal")
    @pytest.mark.filterwarnings("ignore:fatal")
    def test_filtered(): warnings.warn("fatal")
    def test_unraisable(): type("A", (), {"__del__": lambda _: 1 / 0})()
    def test_thread(): thread = threading.Thread(target=lambda: 1 / 0, name="t"); thread.start(); thread.join()
    @pytest.mark.xfail(strict=True)
    def test_strict(): pass
    @pytest.mark.xfail(run=False)
    def test_not_run(): pass
    @pytest.mark.skipif("True")
    def test_skip(): pass
    def test_marks_itself(request): request.applymarker(pytest.mark.xfail); assert 0
    def test_property(record_property): record_property("a", 1)
    @pytest.fixture
    def other_root(monkeypatch): monkeypatch.setattr(logging, "root", logging.RootLogger(0))
    def test_other_root(other_root, caplog): logging.error("a"); note("seen", caplog.messages)
    @pytest.fixture
    def spies():
        with mock.patch("logging.getLogger") as a, mock.patch("os.dup2", wraps=os.dup2) as b: yield a, b
    def test_spies(spies): note("seen", [spy.call_count for spy in spies])
    def test_variable(): note("seen", os.environ["PYTEST_CURRENT_TEST"])
"""
FOREIGN_HOOKS = """
    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_call(item):
        note("seen", sys.stdout is sys.__stdout__)
        outcome = yield
        note("seen", [item.name, repr(outcome.exception)])
    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_teardown():
        try: return (yield)
        finally: logging.warning("after")
    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(call):
        report = yield
        timed = ("start", "stop", "duration", "longrepr")
        fields = {name: repr(value) for name, value in vars(report).items() if name not in timed}
        note("seen", [fields, call.excinfo is None and call.result])
        return report
    def pytest_fixture_setup(fixturedef): note("seen", fixturedef.argname)
    def pytest_runtest_logreport(report): worker() or note("logged", [report.nodeid, report.when])
    import logging
"""


def everything(project, *args):
    """The output, the JUnit file and the notes, without times and addresses."""
    project.forget_notes()
    result = project.run("--basetemp=../temp", *args)
    junit = ElementTree.tostring(result.junit, encoding="unicode")
    notes = "\n".join(map(repr, project.notes("seen") + project.notes("logged")))
    varying = r'0x[0-9a-f]+|time(stamp)?="[^"]*"|in [\d.]+s|^=+|=+$|fd=\d+|name=\d+'
    text = f"exit code {result.code}\n{result.out}{junit}{notes}"
    return re.sub(varying, "", text, flags=re.MULTILINE).splitlines()


def assert_same(project, *args):
    with_it = everything(project, *args)
    without = everything(project, *args, "--warden-fast-path=off")
    assert with_it == without, "\n".join(difflib.unified_diff(without, with_it, n=1))
    return "\n".join(with_it)


@pytest.mark.quick
@pytest.mark.parametrize(
    ("conftest", "args"),
    [
        ("", ["-rA", "-ojunit_logging=all"]),
        ("", ["-q", "-n2", "--dist=loadfile", "-ojunit_family=xunit1", "--junit-prefix=p"]),
        (FOREIGN_HOOKS, ["-rA", "--capture=fd"]),
    ],
    ids=["bare", "parallel", "foreign hooks"],
)
@pytest.mark.interpreter
def test_every_kind_of_test_gives_the_same(project, conftest, args):
    project.write("pytest.ini", "[pytest]\nfilterwarnings = error:fatal").conftest(conftest)
    project.tests(COLLECTION + RUNNING)
    project.env["PYTHONDONTWRITEBYTECODE"] = "1"
    assert "exit code 1" in assert_same(project, *args)


def test_many_passes_give_the_same_and_leave_the_last_failed(project):
    project.tests("""
        class TestMany:
            @pytest.mark.parametrize("value", [*range(300), "é", "a::b[c]", "<\\x7f>"])
            def test_a(self, value): assert not os.path.exists("fail")
    """)
    for args in (["-q"], ["--warden-output=dots", "-ojunit_family=xunit1"], []):
        assert "303 passed" in assert_same(project, *args)
    project.write("fail", "").run("-q", "--tb=no").expect("303 failed")
    (project.path / "fail").unlink()
    project.run("-q").expect("303 passed")
    assert (project.path / ".pytest_cache/v/cache/lastfailed").read_text() == "{}"


@pytest.mark.parametrize("where", ["conftest", "fixture"])
def test_code_that_a_plugin_has_replaced_is_called(project, where):
    patch = "runner.call_and_report = lambda *a, f=runner.call_and_report, **k: note('calls') or f(*a, **k)"
    project.conftest(f"from _pytest import runner\n{patch if where == 'conftest' else ''}")
    project.tests(f"""
        from _pytest import runner
        def test_a(): {patch if where == "fixture" else "pass"}
        def test_b(): assert noted("calls")
    """)
    project.run().expect("2 passed")


def test_a_class_that_a_conftest_has_put_into_pytests_module_is_used(project):
    project.conftest("""
        from _pytest import runner
        class Report(runner.TestReport):
            @classmethod
            def from_item_and_call(cls, item, call):
                note("made"); return pytest.TestReport.from_item_and_call(item, call)
        runner.TestReport = Report
    """).tests("def test_a(): pass").run().expect("1 passed")
    assert len(project.notes("made")) == 3


def test_a_pytest_with_other_code_runs_that_code(project, tmp_path):
    other = tmp_path / "other" / "_pytest"
    shutil.copytree(Path(_pytest.__file__).parent, other)
    runner = other / "runner.py"
    head = "def pytest_runtest_protocol(item: Item, nextitem: Item | None) -> bool:\n"
    runner.write_text(runner.read_text().replace(head, f"{head}    item.is_changed = True\n"))
    project.env["PYTHONPATH"] += f"{os.pathsep}{other.parent}"
    project.tests("def test_a(request): assert request.node.is_changed").run().expect("1 passed")


def test_an_error_in_a_finaliser_after_a_foreign_clean_up_is_reported(project):
    project.conftest("""
        class Failing:
            def __del__(self): 1 / 0
        def pytest_sessionstart(session):
            held = [Failing()]
            held[0].cycle = held[0]
            session.config.add_cleanup(lambda: held.clear())
    """).tests("def test_a(): pass")
    assert "PytestUnraisableExceptionWarning" in project.run("-q").out


@pytest.mark.parametrize("patterns", ["test_*.py check_*.py", "test_*.py package/check_*.py"])
def test_the_same_modules_have_their_asserts_rewritten(project, patterns):
    names = ["package.check_it", "package.marked", "package.plain", "named"]
    for name in names:
        project.write(f"{name.replace('.', '/')}.py", "def check(): assert 1 == 2")
    project.write("pytest.ini", f"[pytest]\npython_files = {patterns}")
    project.conftest("pytest.register_assert_rewrite('package.marked')")
    project.tests(f"""
        import {", ".join(names)}
        def test_it(): note("rewritten", [n for n in {names} if "@py_builtins" in vars(sys.modules[n])])
    """)
    # The second run reads the bytecode that the first has cached.
    for _ in range(2):
        project.run("test_it.py", "named.py").expect("1 passed")
    assert project.notes("rewritten") == [["package.check_it", "package.marked", "named"]] * 2
