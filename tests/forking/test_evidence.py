"""Workers beyond the CPUs are forks, but only if two that loaded for themselves agree."""

import os
import random

import pytest

# Each of the three tests waits for the others, so each has a worker of its own.
TESTS = """
print("loading")
@pytest.mark.parametrize("n", range(3))
def test_own_value(n):
    note("values", str(value())); wait_for("values", 3)
"""

PER_WORKER = {
    "name": 'x = os.environ["PYTEST_XDIST_WORKER"]',
    "small number from the name": 'x = {"db": int(os.environ["PYTEST_XDIST_WORKER"][2:])}',
    "choice by the name": 'POOL = [["a"], ["b"], ["c"]]; x = [POOL[int(worker()[2:])]]',
    "copy of the environment": "x = dict(os.environ)",
    "pid": "x = os.getpid()",
    "address": "kept = object(); x = id(kept)",
    "uuid": "import uuid; x = uuid.uuid1()",
    "date": "import datetime; x = datetime.datetime.now()",
    "class attribute": "x = type('Settings', (), {'started': time.time()})",
    "closure": "x = (lambda token: lambda: token)(os.urandom(8))",
    "counter": "import itertools; x = itertools.count(os.getpid())",
    "iterator": "x = (n for n in range(os.getpid(), 1 << 40))",
    "hash": "import hashlib; x = hashlib.sha256(os.urandom(8))",
    "array": "import numpy; x = numpy.random.default_rng().random(3)",
}
EFFECTS = {
    "open('made', 'w').close()": "test_it.py:2 changes files",
    "subprocess.run(['true'])": "test_it.py:2 starts a process",
    "import socket; socket.create_server(('127.0.0.1', 0)).close()": "test_it.py:2 uses a socket",
    "import atexit, shutil; atexit.register(shutil.rmtree, 'work', True)": "rmtree is registered",
    "os.register_at_fork(after_in_child=lambda: None)": "test_it.py calls os.register_at_fork",
    "threading.Thread(target=hang, daemon=True, name='pool').start()": "the thread 'pool'",
    "signal.setitimer(signal.ITIMER_REAL, 3600)": "a timer is running",
    "source = open('pytest.ini')": "pytest.ini is open",
    "import asyncio; loop = asyncio.new_event_loop()": "an event loop is open",
    "import mmap; shared = mmap.mmap(-1, 8)": "memory is mapped as shared",
    "import ctypes; c = ctypes.CDLL(None); c.pthread_create(ctypes.byref(ctypes.c_ulong()), None, c.pause, None)": "the native thread",
}


def run(project, *args):
    """Three workers on at most two CPUs. Returns the output, and how often the suite was loaded."""
    cpus = sorted(os.sched_getaffinity(0))[:2]
    limit = {"preexec_fn": lambda: os.sched_setaffinity(0, cpus)}
    out = project.run("-n3", "-s", "-Wignore", *args, **limit).expect("3 passed").out
    return out, out.count("loading\n")


@pytest.mark.parametrize("code", PER_WORKER.values(), ids=PER_WORKER)
@pytest.mark.interpreter
def test_a_value_that_differs_between_loads_is_named(project, code):
    out, loads = run(project.tests(f"{code}\nvalue = int\n{TESTS}"), "-v")
    assert (loads, "because test_it.x differs between workers" in out) == (3, True)


@pytest.mark.parametrize(("code", "reason"), EFFECTS.items(), ids=EFFECTS.values())
def test_what_a_fork_would_share_or_lose_is_named(project, code, reason):
    out, loads = run(project.tests(f"{code}\nvalue = int\n{TESTS}"), "-v")
    assert (loads, reason in out) == (3, True)


@pytest.mark.parametrize(
    ("conftest", "reason"),
    [
        ("os.putenv('DB', str(worker()))", "environ.DB differs"),
        ("os.umask(int(worker()[2:]) if worker() else 0)", "process.umask differs"),
        ("def pytest_sessionfinish(): pass", "conftest.py has pytest_sessionfinish"),
        ("def pytest_configure(config): config.token = os.urandom(8)", "config.token differs"),
        ("def pytest_configure(config): os.environ['DB'] = str(worker())", "environ.DB differs"),
        (
            "def pytest_itemcollected(item): item.user_properties.append(('t', time.time()))",
            "differs",
        ),
    ],
)
def test_what_a_conftest_keeps_in_pytests_objects_counts(project, conftest, reason):
    out, loads = run(project.conftest(conftest).tests(f"value = int\n{TESTS}"), "-v")
    assert (loads, reason in out) == (3, True)


@pytest.mark.parametrize(
    "code",
    [
        "import numpy; numpy.ones((300, 300)) @ numpy.ones((300, 300))",
        "import logging, multiprocessing, wsgiref.handlers; logging.warning('at import')",
        "NAN = float('nan'); TEXT = repr(object()); KNOWN = {id(int): int}; SET = {object(), object()}",
        "t = threading.Thread(); t.start(); t.join(); del t; open('helpers.py').read()",
    ],
)
@pytest.mark.interpreter
def test_a_suite_that_loads_alike_is_forked(project, code):
    out, loads = run(project.tests(f"{code}\nvalue = worker\n{TESTS}"), "-v")
    assert (loads, "for itself" in out) == (2, False)
    assert sorted(project.notes("values")) == ["gw0", "gw1", "gw2"]


@pytest.mark.quick
def test_a_declined_fork_is_mentioned_only_if_it_cost_time(project):
    out, _ = run(project.tests(f"x = os.getpid(); value = int; time.sleep(1.2)\n{TESTS}"))
    assert "which cost about" in out
    assert "test_it.x differs between workers. Move that into a fixture" in out


def test_nothing_is_compared_while_each_worker_has_a_cpu(project):
    project.tests("print('loading'); x = os.getpid()\ndef test_a(): pass\ndef test_b(): pass")
    out = project.run("-n2", "-sv").expect("2 passed").out
    assert (out.count("loading\n"), "for itself" in out) == (2, False)


GENERATORS = {
    "random": ("import random as r", "r.seed(1)"),
    "numpy": ("import numpy.random as r", "r.seed(1)"),
    "own": ("import random; r = random.Random()", "r.seed(1)"),
    "numpy's own": (
        "import numpy; r = numpy.random.default_rng()",
        "r = numpy.random.default_rng(1)",
    ),
}


@pytest.mark.parametrize(("made", "seeding"), GENERATORS.values(), ids=GENERATORS)
@pytest.mark.parametrize("is_seeded", [True, False])
def test_a_forks_generators_are_as_a_new_workers(project, made, seeding, is_seeded):
    project.tests(f"{made}; {seeding * is_seeded}\nvalue = lambda: r.random()\n{TESTS}")
    assert run(project)[1] == 2
    assert len(set(project.notes("values"))) == (1 if is_seeded else 3)


def test_a_generator_that_is_seeded_with_the_workers_name_stays_so(project):
    project.tests(
        f"import random; r = random.Random(worker())\nvalue = lambda: r.random()\n{TESTS}"
    )
    assert run(project)[1] == 2
    assert set(project.notes("values")) == {str(random.Random(f"gw{n}").random()) for n in range(3)}


@pytest.mark.parametrize("module", ["random", "numpy.random"])
@pytest.mark.parametrize(("seeding", "distinct"), [("r.seed(1)", 1), ("r.random()", 3)])
def test_so_are_the_shared_ones_when_forks_are_forced(project, module, seeding, distinct):
    project.tests(f"import {module} as r; {seeding}\nvalue = lambda: r.random()\n{TESTS}")
    assert run(project, "--warden-start=fork")[1] == 1
    assert len(set(project.notes("values"))) == distinct


@pytest.mark.parametrize(("code", "loads"), [("", 3), ("x = os.getpid()", 6)])
def test_replacements_are_forks_on_the_same_evidence(project, code, loads):
    project.tests(f"""
        print("loading"); {code}
        @pytest.mark.parametrize("n", range(6))
        def test_crashes(n): os._exit(1)
    """)
    assert project.run("-s").expect("6 failed").out.count("loading\n") == loads


def test_a_slow_load_is_compared_at_once_unless_the_suite_has_always_passed(project):
    project.tests("""
        time.sleep(0.6)
        @pytest.mark.parametrize("n", range(2))
        def test_it(n): assert not noted("fail")
    """)
    log = project.path.parent / "log"
    project.env["PYTEST_WARDEN_LOG"] = str(log)

    def has_template():
        log.unlink(missing_ok=True)
        project.run("-n2", "--timeout=60")
        return "becomes the template" in log.read_text()

    assert [has_template(), has_template()] == [True, False]
    project.note("fail")
    assert [has_template(), has_template()] == [False, True]


@pytest.mark.interpreter
def test_a_fork_reports_what_a_finaliser_raises_at_the_end(project):
    project.tests("""
        class Cycle:
            def __del__(self): raise KeyError("from a finaliser")
        def test_leaves_garbage():
            cycle = Cycle(); cycle.own = cycle
    """)
    assert ("from a finaliser" in project.run("--warden-start=fork").out) == (
        "from a finaliser" in project.plain().out
    )
