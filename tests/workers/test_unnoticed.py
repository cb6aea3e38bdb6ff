"""A test cannot tell that it runs under warden, other than by asking."""

import sys
from pathlib import Path

import pytest
from harness import Run

STANDARD_FUNCTIONS = """
    import pdb, random, tempfile, types
    def ours():
        holders = [m for n, m in list(sys.modules.items()) if n.partition(".")[0] in sys.stdlib_module_names]
        holders += [c for m in holders for c in list(vars(m).values()) if isinstance(c, type)]
        def home(value):
            value = value.__func__ if isinstance(value, types.MethodType) else value
            return value.__code__.co_filename if isinstance(value, types.FunctionType) else type(value).__module__
        return [name for h in holders for name, v in list(vars(h).items()) if "pytest_warden" in str(home(v))]
    AT_IMPORT = ours()
    @pytest.mark.parametrize("n", range(3))
    def test_none_is_replaced(n): assert AT_IMPORT == ours() == []
"""


@pytest.fixture(params=["-n1", "-n3", "--warden-start=fork"])
def each_kind_of_worker(project, request):
    """Run the test in a sole worker, in parallel workers, and in a fork of the template."""
    project.warden_args.append(request.param)


@pytest.mark.usefixtures("each_kind_of_worker")
@pytest.mark.interpreter
def test_no_standard_function_is_replaced(project):
    project.tests(STANDARD_FUNCTIONS).run().expect("3 passed")


@pytest.mark.usefixtures("each_kind_of_worker")
@pytest.mark.interpreter
def test_the_garbage_collector_is_as_in_plain_pytest(project):
    project.tests("""
        import gc, weakref
        class Connection: pass
        POOL, garbage = [Connection()], Connection()
        garbage.own, gone, THRESHOLD = garbage, weakref.ref(garbage), gc.get_threshold()
        del garbage
        @pytest.mark.parametrize("n", range(3))
        def test_sees_all(n):
            gc.collect()
            assert gone() is None
            assert [o for o in gc.get_objects() if isinstance(o, Connection)] == POOL
            note("seen", [THRESHOLD, gc.get_threshold(), gc.get_freeze_count()])
    """)
    project.plain().expect("3 passed")
    project.run().expect("3 passed")
    assert project.notes("seen") == project.notes("seen")[:1] * 6


@pytest.mark.start_methods("fork", "spawn")
def test_what_fakes_functions_under_every_name_does_not_reach_the_worker(project):
    project.tests("""
        import logging
        @pytest.fixture
        def faked(monkeypatch):
            real = [os.write, os.read, os.lseek, os.fstat, os.ftruncate, os.dup2, time.time, time.perf_counter]
            for name, module in list(sys.modules.items()):
                for key, value in list(vars(module).items()) if name.startswith("pytest_warden") else ():
                    if value is os or value is time or any(value is function for function in real):
                        monkeypatch.setattr(module, key, None)
        @pytest.mark.parametrize("n", range(2))
        def test_prints(faked, n): print("printed"); logging.error("logged"); assert n
    """).conftest("def pytest_runtest_logreport(): pass")
    project.run("-n2").expect("1 failed, 1 passed", "\nprinted\n", " logged\n")


@pytest.mark.parametrize("launcher", ["script", "module"])
def test_a_spawned_workers_main_module_is_pytests(project, launcher):
    project.tests("""
        def test_main():
            main = sys.modules["__main__"]
            note("seen", [main.__file__, main.__package__, main.__spec__ and main.__spec__.name])
    """)
    script = [str(Path(sys.executable).with_name("pytest"))]
    command = script if launcher == "script" else [sys.executable, "-m", "pytest"]
    for warden in (False, True):
        Run(project, command + project.arguments("--warden-start=spawn", warden=warden)).wait()
    plain, spawned = project.notes("seen")
    assert spawned == plain


@pytest.mark.interpreter
def test_names_made_from_addresses_differ_between_workers(project):
    project.tests("""
        kept = object()
        @pytest.mark.parametrize("n", range(2))
        def test_name(n): note("names", [id(kept), id(test_name)]); wait_for("names", 2)
    """)
    project.run("-n2").expect("2 passed")
    assert len(set(map(tuple, project.notes("names")))) == 2


@pytest.mark.start_methods("fork", "spawn")
def test_a_handler_made_at_import_logs_into_the_right_test(project):
    project.tests("""
        import logging
        log = logging.getLogger("app")
        log.addHandler(logging.StreamHandler())
        @pytest.mark.parametrize("name", ["left", "right"])
        def test_logs(name):
            log.error("from " + name)
            note("logged")
            wait_for("logged", 2)
    """)
    junit = project.run("-n2", "-ojunit_logging=system-err").expect("2 passed").junit
    for case in junit.iter("testcase"):
        assert case.findtext("system-err").split("\n")[1:-2] == [f"from {case.get('name')[10:-1]}"]


def test_no_worker_ends_its_session_while_another_still_tests(project):
    project.conftest("""
        def pytest_sessionfinish():
            if worker(): note("finished")
    """).tests("""
        @pytest.fixture(scope="session")
        def resource():
            yield
            note("torn down")
        def test_quick(resource): pass
        def test_slow(): wait_for("torn down"); time.sleep(0.3); assert not noted("finished")
    """)
    project.run("-n2").expect("2 passed")
    assert len(project.notes("finished")) == 2


@pytest.mark.start_methods("fork", "spawn")
def test_no_parent_death_signal_is_set(project):
    project.tests("""
        import ctypes
        def test_reads():
            get_pdeathsig, found = 2, ctypes.c_int(-1)
            ctypes.CDLL(None).prctl(get_pdeathsig, ctypes.byref(found))
            assert found.value == 0
    """)
    project.run().expect("1 passed")
