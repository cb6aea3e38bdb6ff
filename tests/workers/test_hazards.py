"""Under auto a suite is collected once and forked, unless forks would share something."""

import pytest

TESTS = """
note("imports")
@pytest.mark.parametrize("n", range(2))
def test_own_value(n):
    note("values", str(value()))
"""

PER_WORKER = {
    "environ": 'x = os.environ.get("PYTEST_XDIST_WORKER")',
    "environb": 'x = os.environb[b"PYTEST_XDIST_WORKER"]',
    "environ copy": "x = dict(os.environ)",
    "temporary name": "import tempfile; x = tempfile.mktemp()",
    "removed file's name": "import tempfile; x = tempfile.NamedTemporaryFile().name",
    "pid": "x = os.getpid()",
    "imported pid": "from os import getpid; x = getpid()",
    "uuid": "import uuid; x = uuid.uuid4()",
    "secrets": "import secrets; x = secrets.token_hex()",
    "random": "import random; x = random.random()",
    "own generator": "import random; x = random.Random().random()",
    "numpy generator": "import numpy; x = numpy.random.default_rng().random()",
    "time_ns": "x = time.time_ns()",
    "temporary folder": "import tempfile; x = tempfile.mkdtemp()",
    "socket": "import socket; s = socket.create_server(('127.0.0.1', 0)); x = s.getsockname()",
    "child": "c = subprocess.Popen(['cat'], stdin=subprocess.PIPE); x = c.pid",
}
SHARED_STATE = {
    "thread pool": (
        "import concurrent.futures as f; pool = f.ThreadPoolExecutor(1); pool.submit(int).result()",
        "pool.submit(int).result()",
    ),
    "file being read": (
        "source = open('pytest.ini', 'rb', buffering=0)",
        "1 / (source.read(1) == b'[')",
    ),
    "database": (
        "import sqlite3; db = sqlite3.connect('it.db'); db.execute('pragma user_version')",
        "db",
    ),
    "event loop": ("import asyncio; loop = asyncio.new_event_loop()", "loop.close()"),
    "written file": ("open('made', 'w').close()", "1"),
}


def quiet_notes(project):
    """The notes that count the imports must not be a hazard themselves."""
    project.write("counting.py", "import os\ndef count(): os.system('echo true >> imports.notes')")
    return TESTS.replace('note("imports")', "import counting; counting.count()")


@pytest.mark.parametrize("code", PER_WORKER.values(), ids=PER_WORKER)
def test_a_per_worker_value_made_at_import_differs_between_workers(project, code):
    project.tests(f"{code}\nvalue = lambda: x\n{quiet_notes(project)}")
    result = project.run("-n2", "-Wignore").expect("2 passed", "(test_it.py:2)")
    assert result.out.count("warden: spawning workers, not forking: ") == 1
    assert len(set(project.notes("values"))) == len(project.notes("imports")) == 2


@pytest.mark.parametrize(("code", "use"), SHARED_STATE.values(), ids=SHARED_STATE)
def test_live_state_made_at_import_is_not_forked(project, code, use):
    project.tests(f"{code}\nvalue = lambda: {use}\n{quiet_notes(project)}")
    project.run("-n2", "--timeout=20", "-Wignore").expect(
        "2 passed", "not forking", "(test_it.py:2)"
    )


def test_workerinput_read_while_configuring(project):
    project.conftest("""
        def pytest_configure(config):
            os.environ["NAME"] = getattr(config, "workerinput", {}).get("workerid", "")
    """).tests(f"value = lambda: os.environ['NAME']\n{quiet_notes(project)}")
    project.run("-n2").expect("2 passed", "workerinput['workerid']", "(conftest.py:3)")
    assert sorted(project.notes("values")) == ["gw0", "gw1"]


def test_identity_read_by_a_plugin_as_it_loads(project):
    project.write("early.py", "import os\nNAME = os.getenv('PYTEST_XDIST_WORKER')")
    project.tests(f"import early\nvalue = lambda: early.NAME\n{quiet_notes(project)}")
    project.run("-n2", "-p", "early").expect("2 passed", "(early.py:2)")
    assert sorted(project.notes("values")) == ["gw0", "gw1"]


def test_a_native_thread(project):
    code = """
import ctypes
libc = ctypes.CDLL(None)
libc.pthread_create(ctypes.byref(ctypes.c_ulong()), None, libc.pause, None)
value = int
"""
    project.tests(code + quiet_notes(project)).run("-n2").expect("2 passed", "the native thread")


@pytest.mark.parametrize(
    "code",
    [
        "import numpy; numpy.ones((300, 300)) @ numpy.ones((300, 300))",
        "import logging; logging.basicConfig(); logging.warning('at import')",
        "import random; random.seed(1); random.random()",
        "open('helpers.py').read(); subprocess.run(['true'])",
        "import tempfile; tempfile.TemporaryDirectory().cleanup()",
        "own = {k: v for k, v in os.environ.items() if k.startswith('APP_')}",
        "t = threading.Thread(); t.start(); t.join()",
    ],
)
def test_a_harmless_import_is_done_once(project, code):
    project.tests(f"{code}\nvalue = worker\n{quiet_notes(project)}")
    assert "not forking" not in project.run("-n2", "-Wignore").expect("2 passed").out
    assert (len(project.notes("imports")), sorted(project.notes("values"))) == (1, ["gw0", "gw1"])


@pytest.mark.parametrize("module", ["random", "numpy.random"])
@pytest.mark.parametrize(("seeding", "distinct"), [("r.seed(1)", 1), ("", 2)])
def test_random_state_is_what_a_fresh_worker_would_have(both, module, seeding, distinct):
    both.tests(f"import {module} as r; {seeding}\nvalue = lambda: r.random()\n{TESTS}")
    both.run("-n2").expect("2 passed")
    assert len(set(both.notes("values"))) == distinct


def test_a_remembered_hazard_lapses_when_it_is_mended(project):
    project.tests(f"x = os.getpid()\nvalue = int\n{quiet_notes(project)}")
    for _ in range(2):
        project.run("-n2").expect("2 passed", "not forking")
        assert (project.path / ".pytest_warden/hazard.json").exists()
    project.tests(f"value = int\n{quiet_notes(project)}").forget_notes()
    assert "not forking" not in project.run("-n2").expect("2 passed").out
    assert len(project.notes("imports")) == 1


def test_a_handler_made_at_import_logs_into_the_right_test(both):
    both.tests("""
        import logging
        log = logging.getLogger("app")
        log.addHandler(logging.StreamHandler())
        @pytest.mark.parametrize("name", ["left", "right"])
        def test_logs(name):
            log.error("from " + name)
            note("logged")
            wait_for("logged", 2)
    """)
    junit = both.run("-n2", "-ojunit_logging=system-err").expect("2 passed").junit
    for case in junit.iter("testcase"):
        assert case.findtext("system-err").split("\n")[1:-2] == [f"from {case.get('name')[10:-1]}"]
