"""Each way in which a test can depend on something, and that changing it selects the test.

A project has many cases, and each step changes one of them, so that few runs are needed. No step may
select `test_other` unless it says so.
"""

import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

ALL = object()


def check_steps(changed, steps, *args):
    """A step is a change, and the tests that it must select. The change is an edit or a function."""
    everything = changed.run(*args)
    assert changed.result.code == 0
    for change, expected in steps:
        change() if callable(change) else changed.edit(*change)
        wanted = everything if expected is ALL else set(expected.split())
        assert changed.run(*args) == wanted, change
        assert changed.result.code == 0


@pytest.mark.quick
@pytest.mark.interpreter
def test_functions_and_code_that_ran_at_import(changed):
    changed.write(
        lib="""
            import dataclasses
            LIMIT = 1
            REGISTRY = {}
            def register(function):
                REGISTRY[function.__name__] = function
                return function
            def first(): return 1
            def limited(): return LIMIT
            def documented():
                "One."
            @dataclasses.dataclass
            class Point:
                x: int = 1
            CASES = [1]
        """,
        extras="import lib\n@lib.register\ndef plugin(): return 1\n",
        test_first="import extras, lib\ndef test_first(): assert lib.first()",
        test_limit="import lib\ndef test_limit(): assert lib.limited()",
        test_point="from lib import Point\ndef test_point(): assert Point().x",
        test_doc="import lib\ndef test_doc(): assert lib.documented.__doc__",
        test_cases="import lib\n@pytest.mark.parametrize('n', lib.CASES, ids=['a'])\ndef test_case(n): pass",
        test_registry="import lib\ndef test_registry(): assert lib.REGISTRY['plugin']()",
        test_other="def test_other(): pass",
    )
    steps = [
        (("lib.py", "first(): return 1", "first(): return 2"), "first"),
        (("lib.py", "LIMIT = 1", "LIMIT = 2"), "limit"),
        (("lib.py", "x: int = 1", "x: int = 2"), "point"),
        (("lib.py", "One.", "Two."), "doc"),
        (("lib.py", "CASES = [1]", "import os\ndef new(): pass\nCASES = [2]"), "case[a]"),
        (("extras.py", "return 1", "return 2"), "registry"),
        (("lib.py", "    return function", "    return function or None"), ALL),
    ]
    check_steps(changed, steps)
    assert (
        "lib.py::register changed, and any test of its run can depend on it" in changed.result.out
    )


def test_the_order_and_the_set_of_imports(changed):
    changed.write(
        state="SEEN = []",
        one="import state\nstate.SEEN.append(1)",
        two="import state\nstate.SEEN.append(2)",
        three="import state\nstate.SEEN.append(3)",
        test_importing="import one\nimport two\ndef test_importing(): pass",
        test_seen="import state\ndef test_seen(): assert state.SEEN",
    )
    steps = [
        (("test_importing.py", "import one\nimport two", "import two\nimport one"), ALL),
        (("test_importing.py", "import two", "import two, three"), ALL),
        (("test_importing.py", "import one\n", ""), ALL),
        (("test_importing.py", "import two", "import json, two"), "importing"),
    ]
    check_steps(changed, steps)


@pytest.mark.interpreter
def test_a_name_that_is_computed_or_read_from_data(changed):
    names = ("configured", "patched", "monkeypatched", "pickled")
    changed.project.env["PYTHONPATH"] += f":{changed.project.path / 'site-packages'}"
    changed.project.write(
        "site-packages/library.py",
        "import sys\ndef find(module, name): return getattr(sys.modules[module], name)",
    )
    changed.write(
        **dict.fromkeys(names, "VALUE = 1"),
        conftest=f"import {', '.join(names)}",
        test_it="""
            import library, pickle
            from unittest import mock
            def path(module): return module + ".VALUE"
            @mock.patch(path("patched"), 2)
            def test_patch(): pass
            def test_monkeypatch(monkeypatch): monkeypatch.setattr(path("monkeypatched"), 2)
            def test_pickle(): pickle.loads(b"cpickled\\nVALUE\\n.")
            def test_library(): library.find("configured", "VALUE")
        """,
    )
    selected = (ALL, "patch", "monkeypatch", "pickle")
    steps = [((f"{name}.py", "1", "3"), it) for name, it in zip(names, selected, strict=True)]
    check_steps(changed, steps)


@pytest.mark.interpreter
def test_names_in_code_that_has_no_source_file(changed):
    project = changed.project
    project.plugins.append("pytester")
    project.env["PYTHONPATH"] += f":{project.path / 'site-packages'}"
    project.write("README.md", ">>> import lib\n>>> lib.LIMIT > 0\nTrue\n").write(
        "site-packages/templates.py",
        """
        import functools
        @functools.cache
        def load():
            exec("import themes\\ndef render(): return themes.COLOR", names := {})
            return names["render"]
        """,
    )
    changed.write(
        lib="LIMIT = 1",
        themes="COLOR = 1",
        early="SIZE = 1",
        conftest="import lib, themes",
        test_it="""
            import doctest, runpy, templates
            CODE = "from lib import LIMIT"
            COMPILED = compile(CODE, "<text>", "exec")
            exec("from early import SIZE", {})
            def test_readme(): doctest.testfile("README.md", module_relative=False)
            @pytest.mark.parametrize("n", "12")
            def test_exec(n): exec(COMPILED, {})
            def test_file(tmp_path):
                (tmp_path / "made.py").write_text(CODE)
                runpy.run_path(tmp_path / "made.py")
            def test_pytester(pytester): pytester.makepyfile(CODE); pytester.runpytest()
            @pytest.mark.parametrize("n", "12")
            def test_template(n): templates.load()()
            def test_other(): exec("import json", {})
        """,
    )
    steps = [
        (("lib.py", "1", "2"), "readme exec[1] exec[2] file pytester template[1]"),
        (("themes.py", "1", "2"), ALL),
        (("early.py", "1", "2"), ALL),
    ]
    check_steps(changed, steps)


def test_a_submodule_that_another_file_has_imported(changed):
    changed.write(
        unused="import colorsys, package.part, xml.dom.minidom",
        test_it="""
            import package, unused, xml
            def test_own(): package.part
            def test_standard(): xml.dom.minidom
        """,
    )
    changed.project.write("package/__init__.py", "").write("package/part.py", "")
    changed.run("-n2")
    assert changed.edit("unused.py", "colorsys, ", "").run() == set()
    changed.edit("unused.py", ", xml.dom.minidom", "").run()
    changed.result.expect("1 failed, 1 passed", "a submodule of a package is no longer imported")
    changed.edit("unused.py", "package.part", "package").run()
    changed.result.expect("2 failed")


@pytest.mark.quick
@pytest.mark.interpreter
def test_work_that_is_done_once_for_several_tests(changed):
    changed.write(
        lib="""
            import functools, queue, threading
            def for_global(): return 1
            def for_attribute(): return 1
            def for_generator(): return 1
            def for_thread(): return 1
            def for_cache(): return 1
            _kept = None
            def by_global():
                global _kept
                if _kept is None:
                    _kept = for_global()
                return _kept
            class Lazy:
                def __init__(self): self.value = None
                def get(self):
                    if self.value is None:
                        self.value = for_attribute()
                    return self.value
            LAZY = Lazy()
            def numbers():
                step = for_generator()
                while True:
                    yield step
            NUMBERS = numbers()
            ANSWERS = queue.Queue(1)
            def serve():
                answer = for_thread()
                while True:
                    ANSWERS.put(answer)
            cached = functools.lru_cache(for_cache)
        """,
        late="VALUE = 1",
        test_it="""
            import lib
            def test_other(): pass
            @pytest.mark.parametrize("n", "12")
            class TestTwice:
                def test_global(self, n): assert lib.by_global()
                def test_attribute(self, n): assert lib.LAZY.get()
                def test_generator(self, n): assert next(lib.NUMBERS)
                def test_cache(self, n): assert lib.cached()
                def test_late(self, n):
                    import late
                    assert late.VALUE
            def test_starts():
                threading.Thread(target=lib.serve, daemon=True).start()
                assert lib.ANSWERS.get()
            def test_uses():
                assert lib.ANSWERS.get()
        """,
    )

    def step(name):
        return "lib.py", f"for_{name}(): return 1", f"for_{name}(): return 2"

    steps = [(step("cache"), ALL), (("late.py", "1", "2"), ALL), (step("thread"), "starts uses")]
    steps += [(step(name), f"{name}[1] {name}[2]") for name in ("global", "attribute", "generator")]
    check_steps(changed, steps)


def test_a_file_without_a_name_does_not_hide_the_other_temporary_files(changed):
    data = Path(changed.project.env["TMPDIR"], "data")
    data.write_text("1")
    changed.write(
        test_it=f"""
            import tempfile
            def test_other(): tempfile.TemporaryFile().close()
            def test_reads(): pathlib.Path({str(data)!r}).read_text()
        """
    )
    check_steps(changed, [(lambda: data.write_text("2"), "reads")])


def test_wide_fixtures_run_once_and_disk_caches(changed):
    changed.write(
        lib="\n".join(f"def {name}(): return 1" for name in ("build", "clean", "once", "disk")),
        conftest="""
            import lib
            @pytest.fixture(scope="session")
            def wide():
                yield lib.build()
                lib.clean()
            @pytest.fixture(scope="session")
            def shared(warden_run_once):
                return warden_run_once("key", lib.once)
            @pytest.fixture
            def on_disk(tmp_path_factory):
                file = tmp_path_factory.getbasetemp() / "kept"
                if not file.exists():
                    file.write_text(str(lib.disk()))
                return file.read_text()
        """,
        test_it="""
            @pytest.mark.parametrize("n", "1234")
            class TestMany:
                def test_wide(self, wide, n): pass
                def test_shared(self, shared, n): pass
                def test_disk(self, on_disk, n): pass
            def test_asks(request): request.getfixturevalue("wi" + "de")
            def test_other(): pass
        """,
    )

    def step(function, tests, more=""):
        edit = "lib.py", f"{function}(): return 1", f"{function}(): return 2"
        return edit, " ".join(f"{tests}[{n}]" for n in "1234") + more

    steps = [step("build", "wide", " asks"), step("clean", "wide", " asks")]
    check_steps(changed, [*steps, step("once", "shared"), step("disk", "disk")], "-n2")


def test_fixtures_and_hooks(changed):
    project = changed.project
    changed.write(
        conftest="@pytest.fixture\ndef value(): return 1\n",
        test_other="def test_other(): pass",
        **{
            "sub/test_sub": """
                def test_named(value): pass
                def test_asks(request): request.getfixturevalue("val" + "ue")
                def test_plain(): pass
            """,
            "sub/conftest": "",
        },
    )
    shadow = "@pytest.fixture\ndef value(): return 3\n"
    steps = [
        (("conftest.py", "return 1", "return 2"), "named asks"),
        (lambda: project.write("sub/conftest.py", shadow), "named asks"),
        (("sub/test_sub.py", "def test_plain", "def test_new(): pass\ndef test_plain"), "new"),
        (("sub/test_sub.py", "def test_new(): pass\n", ""), ""),
        (("sub/conftest.py", "@", "@pytest.fixture(autouse=True)\ndef auto(): pass\n@"), ALL),
        (lambda: project.write("new/conftest.py", "def pytest_runtest_setup(): pass"), ALL),
    ]
    check_steps(changed, steps)


def test_which_files_are_test_modules(changed):
    changed.project.write("pytest.ini", "[pytest]\npython_files = checks/*.py test_*.py")
    changed.write(
        conftest="pytest_plugins = ['test_support']",
        test_support="",
        test_other="def test_other(): pass",
        **{"checks/cart": "class TestCart:\n    def test_cart(self): pass\n"},
    )
    steps = [
        (("checks/cart.py", "class", "pytestmark = []\nclass"), "cart"),
        (lambda: changed.write(test_support="def pytest_runtest_setup(): pass"), ALL),
    ]
    check_steps(changed, steps)


@pytest.mark.quick
@pytest.mark.interpreter
def test_files(changed):
    project, path = changed.project, changed.project.path
    for name in (
        "read.txt",
        "listed/a.txt",
        "pkg/__init__.py",
        "pkg/data.txt",
        "one.txt",
        "two.txt",
    ):
        project.write(name, f"# {name}\n")
    project.write(".gitignore", "*.txt\n").write("notes.md", "")
    (path / "link.txt").symlink_to("one.txt")
    changed.write(
        lib="def unused(): pass\n",
        test_it="""
            import importlib.resources, importlib.util, inspect, lib, pkg
            def test_read(): assert pathlib.Path("read.txt").read_text()
            def test_listed(): assert list(pathlib.Path("listed").glob("*"))
            def test_absent(): pathlib.Path("absent.txt").exists()
            def test_resource(): assert importlib.resources.files("pkg").joinpath("data.txt").read_text()
            @pytest.mark.parametrize("n", "12")
            def test_source(n): assert inspect.getsource(lib)
            def test_link(): assert pathlib.Path("link.txt").read_text()
            def test_module(): importlib.util.find_spec("optional")
            def test_other(tmp_path): (tmp_path / "own").write_text("")
        """,
    )
    steps = [
        (lambda: project.write("optional.py", ""), ALL),
        (("read.txt", "#", "!"), "read"),
        (lambda: project.write("listed/b.txt", "").write("notes.md", "new"), "listed"),
        (lambda: project.write("absent.txt", ""), "absent"),
        (("pkg/data.txt", "#", "!"), "resource"),
        (("lib.py", "pass\n", "pass\n# A comment.\n"), "source[1] source[2]"),
        (("one.txt", "#", "!"), "link"),
    ]
    check_steps(changed, steps)


@pytest.mark.interpreter
def test_folders_and_modes(changed):
    project, path = changed.project, changed.project.path
    project.write("logs/old", "").write("entered/old", "").write("assets/logo", "1")
    project.write("run.sh", "").tests("""
        may_fail = contextlib.suppress(OSError)
        def test_writes():
            with may_fail: open("logs/new", "a").close()
        def test_enters(monkeypatch):
            with may_fail: monkeypatch.chdir("entered")
        def test_makes():
            with may_fail: os.mkdir("made"); os.rmdir("made")
        def test_removes():
            with may_fail: os.remove("stale")
        def test_mode(): pathlib.Path("run.sh").stat()
        def test_sizes(): [entry.stat() for entry in list(os.scandir("assets"))]
        def test_other(tmp_path): (tmp_path / "own").mkdir(); os.rmdir(tmp_path / "own")
    """)
    steps = [
        (lambda: shutil.rmtree(path / "logs"), "writes"),
        (lambda: shutil.rmtree(path / "entered"), "enters"),
        (lambda: [(path / name).mkdir() for name in ("made", "stale")], "makes removes"),
        (lambda: (path / "run.sh").chmod(0o700), "mode"),
        (("assets/logo", "1", "22"), "sizes"),
    ]
    check_steps(changed, steps)


@pytest.mark.needs("cc")
def test_native_code_and_the_files_that_it_opens(changed):
    project = changed.project

    def build(value):
        source = f"""
            #include <Python.h>
            static PyModuleDef module = {{PyModuleDef_HEAD_INIT, "native", "{value}"}};
            PyObject *PyInit_native(void) {{ return PyModuleDef_Init(&module); }}
        """
        command = ["cc", "-shared", "-fPIC", f"-I{sysconfig.get_path('include')}", "-xc", "-"]
        subprocess.run(
            [*command, "-o", project.path / "native.so"], input=source, text=True, check=True
        )

    build("one")
    project.write("data.bin", "1").write("unread.bin", "1").tests("""
        import native
        def test_python(): assert pathlib.Path("data.bin").read_text()
        def test_c(): assert ctypes.CDLL(None).open(b"data.bin", 0) > 0
    """)
    steps = [
        (("unread.bin", "1", "2"), ""),
        (("data.bin", "1", "2"), ALL),
        (lambda: build("two"), ALL),
    ]
    check_steps(changed, steps)


def test_files_that_a_plugin_collects(changed):
    changed.project.write("test_text.txt", ">>> import lib\n>>> lib.LIMIT > 0\nTrue\n")
    changed.project.write("pytest.ini", "[pytest]\naddopts = --doctest-modules --ignore=helpers.py")
    changed.write(
        lib='LIMIT = 1\ndef f():\n    """\n    >>> 1\n    1\n    """\n',
        test_other="def test_other(): pass",
    )
    steps = [
        (("test_text.txt", "> 0", "> -1"), "text.txt"),
        (("lib.py", "LIMIT = 1", "LIMIT = 2"), "text.txt lib.f"),
    ]
    check_steps(changed, steps)


def test_what_cannot_be_observed_runs_each_time(changed):
    changed.project.write("pytest.ini", "[pytest]\nwarden_changed_always = *::test_by_ini\n")
    changed.project.tests("""
        import multiprocessing, socket
        def test_subprocess(): subprocess.run(["true"])
        def test_by_c(): ctypes.CDLL(None).system(b"true")
        @pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
        def test_pool(method):
            child = multiprocessing.get_context(method).Process(target=int)
            child.start()
            child.join()
        def test_service():
            with socket.create_server(("127.0.0.1", 0)) as server:
                socket.create_connection(server.getsockname()).close()
        @pytest.mark.warden_always
        def test_marked(): pass
        def test_by_ini(): pass
        def test_other(): pass
    """)
    everything = changed.run()
    assert changed.run() == everything - {"other"}
    assert "test_subprocess: it starts a process" in changed.result.out


def test_the_environment(changed, tmp_path):
    project = changed.project
    beside, installed = tmp_path / "beside", tmp_path / "site-packages"
    (installed / "library-1.0.dist-info").mkdir(parents=True)
    (installed / "library.py").write_text("")
    beside.mkdir()
    (beside / "sibling.py").write_text("def f(): return 1")
    project.env["PYTHONPATH"] += f":{beside}:{installed}"
    project.write("schema/a.sql", "1").tests("""
        import library, sibling
        def test_variable(): os.getenv("MODE")
        def test_all_variables(): dict(os.environ)
        def test_sibling(): sibling.f()
        @pytest.mark.warden_depends("schema/*.sql", "$DECLARED")
        def test_declared(): pass
    """)
    steps = [
        (lambda: project.env.update(MODE="1"), "variable all_variables"),
        (lambda: project.env.update(DECLARED="1", OLDPWD="/"), "declared all_variables"),
        (("schema/a.sql", "1", "2"), "declared"),
        (("../beside/sibling.py", "1", "2"), "sibling"),
        (
            lambda: (installed / "library-1.0.dist-info").rename(installed / "library-2.dist-info"),
            ALL,
        ),
        (lambda: project.env.update(PYTHONWARNINGS="ignore"), ALL),
        (lambda: project.warden_args.append("--runxfail"), ALL),
        (("pytest.ini", "\n", "\nxfail_strict = true\n"), ALL),
    ]
    check_steps(changed, steps)


def test_a_copy_in_another_folder_keeps_the_record(changed, tmp_path):
    project = changed.project
    project.write("data.txt", "1").tests("""
        import lib
        @pytest.mark.parametrize("path", [__file__])
        def test_lib(path): lib.f()
        def test_data(): pathlib.Path(__file__).with_name("data.txt").read_text()
    """)
    changed.write(lib="def f(): return 1").record()
    project.path = shutil.copytree(project.path, tmp_path / "elsewhere")
    project.env["PYTHONPATH"] = str(project.path)
    assert changed.run() == set()
    assert changed.edit("data.txt", "1", "2").run() == {"data"}


@pytest.mark.quick
@pytest.mark.interpreter
def test_a_test_that_turns_the_tracer_off_hides_nothing(changed):
    turn_off = "sys.setprofile(None)"
    if sys.version_info >= (3, 12):
        turn_off = "sys.monitoring.set_events(4, 0)"
    changed.write(
        lib="def f(): return 1",
        test_it=f"import lib\ndef test_off(): {turn_off}; lib.f()\ndef test_later(): lib.f()",
    )
    changed.run()
    assert changed.run() == {"off"}
    assert changed.edit("lib.py", "1", "2").run() == {"off", "later"}


def test_a_process_whose_result_serves_every_test(changed):
    changed.write(
        script="print(1)",
        lib="""
            import functools, subprocess
            @functools.cache
            def system(): return subprocess.check_output(["uname"])
        """,
        test_it="import lib\ndef test_asks(): lib.system()\ndef test_other(): pass",
    )
    check_steps(changed, [(("script.py", "1", "2"), "asks")])
    changed.write(conftest="subprocess.run([sys.executable, 'script.py'])")
    check_steps(changed, [(lambda: None, "asks"), (("script.py", "2", "3"), ALL)])


def test_a_function_that_no_test_runs_must_still_compile(changed):
    changed.project.write("pytest.ini", "[pytest]\nfilterwarnings = error")
    changed.write(lib="def unused(): return 1", test_it="import lib\ndef test_it(): pass").record()
    for body in ("await x", "return '\\d'"):
        changed.write(lib=f"def unused(): {body}").run()
        assert changed.result.code == pytest.ExitCode.INTERRUPTED


@pytest.mark.quick
@pytest.mark.interpreter
def test_the_tracer_leaves_classes_and_threads_alone(changed):
    changed.write(
        lib="def in_thread(): return 1",
        test_it="""
            import lib
            def test_proxy():
                class Proxy:
                    __class__ = property(lambda self: int)
                    def __init__(self): super().__init__()
                assert isinstance(Proxy(), int)
            def test_thread():
                thread = threading.Thread(target=lib.in_thread)
                thread.start()
                thread.join()
        """,
    )
    check_steps(changed, [(("lib.py", "1", "2"), "thread")])
