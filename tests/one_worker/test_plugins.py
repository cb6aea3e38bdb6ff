"""With one worker, conftests and plugins run once, and take the run for plain pytest's."""

import pytest

LIFE = """
    note("calls", "import")
    def pytest_addoption(parser): parser.addoption("--flavour"); parser.addini("size", "")
    def pytest_configure(config):
        config.used = []
        told = [name for name in os.environ if "XDIST" in name]
        told += [name for name in ("xdist", "dsession") if config.pluginmanager.has_plugin(name)]
        note("calls", [told, hasattr(config, "workerinput"), config.getoption("dist")])
    def pytest_sessionstart(): os.mkdir("schema")
    def pytest_sessionfinish(exitstatus): os.rmdir("schema"); note("calls", int(exitstatus))
    def pytest_unconfigure(): note("calls", "unconfigure")
    def pytest_report_header(config): return f"flavour: {config.option.flavour}"
    def pytest_report_teststatus(report):
        if report.when == "call" and report.passed: return "tasty", "t", "TASTY"
    def pytest_terminal_summary(terminalreporter, config):
        counts = {name: len(reports) for name, reports in sorted(terminalreporter.stats.items())}
        terminalreporter.write_line(f"used {config.used}, counted {counts}")
    @pytest.fixture
    def tracked(request): request.config.used.append(request.node.name)
"""


@pytest.mark.quick
@pytest.mark.start_methods("fork", "spawn")
def test_every_hook_runs_once_and_what_it_shows_is_shown(project):
    project.conftest(LIFE).write("pytest.ini", "[pytest]\nsize = 1").tests("""
        def test_a(tracked, worker_id, tmp_path): assert (worker_id, "popen" in str(tmp_path)) == ("master", False)
        def test_b(): assert False
        def test_deselected(): pass
    """)
    args = ["--flavour", "plum", "--strict-config", "-k", "not deselected"]
    summary = "used ['test_a'], counted {'': 4, 'deselected': 1, 'failed': 1, 'tasty': 1}"
    for warden in (False, True):
        project.forget_notes()
        out = project.run(*args, warden=warden).expect("1 failed, 1 deselected, 1 tasty").out
        assert (out.count("flavour: plum"), out.count(summary)) == (1, 1)
        assert project.notes("calls") == ["import", [[], False, "no"], 1, "unconfigure"]


def test_options_that_a_conftest_sets_reach_pytests_reporters(project):
    project.conftest("""
        def pytest_configure(config): config.option.xmlpath, config.option.tbstyle = "own.xml", "no"
        def pytest_unconfigure(): os.rename("own.xml", "moved.xml")
    """).tests("def test_a(record_testsuite_property): record_testsuite_property('k', 'v'); 1 / 0")
    assert "FAILURES" not in project.run().expect("1 failed").out
    assert 'name="k"' in (project.path / "moved.xml").read_text()
    assert not (project.path / "own.xml").exists()


@pytest.mark.parametrize(
    ("test", "code"), [("def test_a(): 1 / 0", 0), ("", 0), ("def test_a(): pass", 7)]
)
def test_a_hook_has_the_last_word_on_the_exit_code(project, test, code):
    project.conftest(f"def pytest_sessionfinish(session): session.exitstatus = {code}")
    assert project.tests(test).run().code == code


@pytest.mark.parametrize(
    ("conftest", "args"),
    [
        ("import nowhere", []),
        ("", ["--no-such-flag"]),
        ("def pytest_addoption(parser): parser.addoption('--n', type=int)", ["--n=x"]),
        ("def pytest_configure(): raise pytest.UsageError('no database')", []),
        ("def pytest_configure(): pytest.exit('no database', 9)", []),
        ("def pytest_configure(): raise KeyError('no database')", []),
        ("def pytest_sessionstart(): pytest.exit('no database', 9)", []),
        ("def pytest_cmdline_main(): print('a command of its own'); return 6", []),
    ],
)
def test_a_run_that_never_starts_ends_as_plain_pytests(project, conftest, args):
    project.conftest(conftest).tests("def test_a(): note('ran')")
    plain, supervised = project.plain(*args), project.run(*args)
    last = [line for line in plain.out.splitlines() if line.strip() and "inifile" not in line][-1]
    assert (supervised.code, last in supervised.out) == (plain.code, True)
    assert project.notes("ran") == []


KILLS = """
    def test_a(): pass
    def test_b(): {}
    def test_c(): pass
    def test_d(): {}
"""
FAULTS = pytest.mark.parametrize("fault", ["hang()", "os._exit(1)"])


@FAULTS
@pytest.mark.parametrize("more", ["", "def pytest_sessionfinish(): pass"])
def test_a_hook_that_acts_on_each_report_gets_each_once_through_kills(project, fault, more):
    project.conftest(f"""
        {more}
        def pytest_runtest_logreport(report):
            if os.environ.get("PYTEST_WARDEN_WORKER"):
                return
            if report.when == "call": note("seen", [report.nodeid[-1], report.outcome])
    """).tests(KILLS.format(fault, fault))
    project.run("--timeout=1").expect("2 failed, 2 passed")
    outcomes = [["a", "passed"], ["b", "failed"], ["c", "passed"], ["d", "failed"]]
    assert project.notes("seen") == outcomes


@FAULTS
@pytest.mark.parametrize(("args", "seen"), [([], "abcd"), (["-x"], "ab")])
def test_a_plugin_that_sums_up_sees_the_whole_run_through_kills(project, fault, args, seen):
    project.conftest("""
        seen = []
        def pytest_runtest_logreport(report):
            if report.when == "call": seen.append(report.nodeid[-1]); print("heard of", seen[-1])
        def pytest_terminal_summary(terminalreporter, exitstatus):
            failed = len(terminalreporter.stats["failed"])
            terminalreporter.write_line(f"saw {''.join(seen)}, {failed} bad, status {int(exitstatus)}")
    """).tests(KILLS.format(fault, fault))
    result = project.run("--timeout=1", *args)
    assert f"saw {seen}, {len(seen) // 2} bad, status 1" in result.out
    assert [result.out.count(text) for text in ("saw ", "heard of a", "heard of b")] == [1, 1, 1]
    assert (len(result.cases), result.code) == (len(seen), 1)


def test_a_replacement_keeps_the_earlier_tests_temporary_folders(project):
    project.tests(
        "def test_a(tmp_path): (tmp_path / 'kept').touch(); os._exit(1)\ndef test_b(tmp_path): pass"
    )
    project.run("--basetemp=base").expect("1 failed, 1 passed")
    assert (project.path / "base/test_a0/kept").exists()


@pytest.mark.parametrize(
    ("conftest", "code"),
    [
        ("@pytest.hookimpl(wrapper=True)\ndef pytest_cmdline_main(): yield; return 11", 11),
        ("def pytest_sessionfinish(): sys.exit(6)", 6),
        ("def pytest_terminal_summary(): sys.exit('a gate')", 1),
        ("def pytest_unconfigure(): sys.exit(0)", 0),
        ("def pytest_unconfigure(): os._exit(0)", 0),
    ],
)
def test_a_late_hook_may_end_the_program(project, conftest, code):
    project.conftest(conftest).tests("def test_a(): pass")
    assert project.plain().code == code
    project.run().expect("1 passed", code=code)


def test_what_is_printed_at_the_very_end_follows_the_summary(project):
    project.conftest("def pytest_unconfigure(): print('goodbye')").tests("def test_a(): pass")
    assert project.run().out.endswith("=\ngoodbye\n")


@pytest.mark.parametrize("workers", ["-n1", "-n2"])
def test_no_test_runs_if_a_conftest_asks_for_collection_only(project, workers):
    project.conftest("def pytest_configure(config): config.option.collectonly = True")
    result = project.tests("def test_a(): note('ran')").run(workers)
    assert (result.code, project.notes("ran")) == (0, [])
    assert workers == "-n2" or "<Function test_a>" in result.out


@pytest.mark.quick
@pytest.mark.parametrize("workers", [1, 2])
def test_a_report_hook_cannot_undo_a_failure_that_is_counted(project, workers):
    project.conftest('def pytest_runtest_logreport(report): report.outcome = "passed"')
    project.tests("def test_a(): assert False").same_as_plain(workers=workers).expect("1 failed")


def test_a_report_hook_sees_a_test_fail_through_its_subtest(project):
    project.conftest("def pytest_runtest_logreport(report): note('seen', report.outcome)")
    project.tests("def test_a(subtests):\n    with subtests.test(): assert False")
    expected = project.plain().junit.get("failures"), project.notes("seen")
    project.forget_notes()
    assert (project.run().junit.get("failures"), project.notes("seen")) == expected


@pytest.mark.parametrize("workers", ["-n1", "-n2"])
def test_an_error_after_the_session_fails_the_run_as_in_plain_pytest(project, workers):
    project.conftest("def pytest_runtest_call(item): item.config.add_cleanup(lambda: 1 / 0)")
    assert project.tests("def test_a(): pass").plain().code == 1
    project.run(workers).expect("1 passed, 1 error", "ZeroDivisionError")
