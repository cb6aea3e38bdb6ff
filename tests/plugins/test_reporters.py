"""Reporting plugins that know nothing of workers."""

import py_compile

import pytest

pytestmark = pytest.mark.needs("plugins")

SUITE = (
    "def test_a(): pass\ndef test_crashes(): os._exit(1)\ndef test_b(): pass\ndef test_c(): pass"
)
EXPECTED = ["test_a passed", "test_b passed", "test_c passed", "test_crashes failed"]
OPTION = """
def pytest_addoption(parser): parser.addoption("--results")
def line(report): return f"{report.head_line} {report.outcome}\\n" * (report.when == "call")
"""
STREAMING = """
class Writer:
    def __init__(self, path): self.file = open(path, "w", buffering=1)
    def pytest_runtest_logreport(self, report): self.file.write(line(report))
    def pytest_unconfigure(self): self.file.close()
def pytest_configure(config):
    if config.option.results: config.pluginmanager.register(Writer(config.option.results))
"""
APPENDING = """
def pytest_configure(config):
    global path
    path = config.option.results
def pytest_runtest_logreport(report):
    if path:
        with open(path, "a") as file: file.write(line(report))
"""
AT_THE_END = """
lines = []
def pytest_runtest_logreport(report): lines.append(line(report))
def pytest_collection_modifyitems(items): pass
def pytest_sessionfinish(session):
    with open(session.config.option.results, "a") as file: file.writelines(lines)
"""
WITH_A_FIXTURE = STREAMING + "import pytest\n@pytest.fixture\ndef extra(): pass"
PLUGINS = {
    "streaming": STREAMING,
    "appending": APPENDING,
    "at the end": AT_THE_END,
    "with a fixture": WITH_A_FIXTURE,
}


def results(project):
    return sorted((project.path / "results").read_text().splitlines())


@pytest.mark.parametrize("start", ["auto", "fork", "spawn"])
@pytest.mark.parametrize("plugin", PLUGINS.values(), ids=PLUGINS)
def test_each_result_is_written_once(project, start, plugin):
    project.write("reporter.py", OPTION + plugin).tests(SUITE)
    project.run("-n2", "-preporter", "--results=results", f"--warden-start={start}")
    assert results(project) == EXPECTED


def test_comments_and_docstrings_are_not_support_for_workers(project):
    remarks = '"""xdist"""\n# No workerinput here.\ndef helper():\n    """Not for xdist."""\n'
    project.write("reporter.py", remarks + OPTION + APPENDING).tests(SUITE)
    project.run("-n2", "-preporter", "--results=results")
    assert results(project) == EXPECTED


def test_also_for_a_plugin_without_source(project):
    project.write("reporter.py", OPTION + APPENDING).tests(SUITE)
    source = project.path / "reporter.py"
    py_compile.compile(source, source.with_suffix(".pyc"))
    source.unlink()
    project.run("-n2", "-preporter", "--results=results")
    assert results(project) == EXPECTED


@pytest.mark.parametrize(
    "check",
    ["IS_WORKER = 'PYTEST_XDIST_WORKER' in os.environ", "def f(config): return config.workerinput"],
)
def test_a_plugin_that_looks_for_workers_is_left_on_in_them(project, check):
    project.write("reporter.py", f"import os\n{check}\n{OPTION}{APPENDING}")
    project.tests("def test_a(): pass").run("-n2", "-preporter", "--results=results")
    assert results(project) == ["test_a passed"] * 2


@pytest.mark.parametrize("plugin", PLUGINS.values(), ids=PLUGINS)
def test_also_with_one_worker(project, plugin):
    project.write("reporter.py", OPTION + plugin).tests(SUITE)
    project.run("-preporter", "--results=results")
    assert results(project) == EXPECTED


@pytest.mark.start_methods("fork", "spawn")
def test_also_when_a_conftest_registers_it(project):
    project.conftest(OPTION + STREAMING).tests(SUITE).run("-n2", "--results=results")
    assert results(project) == EXPECTED


@pytest.mark.start_methods("fork", "spawn")
def test_a_conftests_hook_can_tell_whether_it_is_the_copy_that_reports(project):
    project.conftest("""
        def pytest_runtest_logreport(report):
            if report.when == "call": note("where", os.getenv("PYTEST_WARDEN_WORKER"))
    """).tests("def test_a(): pass")
    project.run("-n2").expect("1 passed")
    assert project.notes("where") == ["1", None]
    project.forget_notes()
    project.run().expect("1 passed")
    assert project.notes("where") == [None]


@pytest.mark.start_methods("fork", "spawn")
def test_a_named_plugin_can_be_turned_off_in_workers_with_its_flags_in_addopts(project):
    project.write("reporter.py", OPTION + APPENDING + "def pytest_runtest_setup(): pass").tests(
        SUITE
    )
    project.write("pytest.ini", "[pytest]\naddopts = -p reporter --results results")
    project.run("-n2", "--warden-disable-worker-plugin=reporter").expect("1 failed, 3 passed")
    assert results(project) == EXPECTED
