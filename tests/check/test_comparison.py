"""What counts as a difference, and what does not."""

import pytest

SUPERVISED = "'PYTEST_WARDEN_WORKER' in os.environ"


def listed(result):
    """Each listed name, with its outcome in the plain run and under warden."""
    lines = result.out.splitlines()
    return {
        lines[at - 1].strip(): tuple(each[12:].partition(" - ")[0] for each in lines[at : at + 2])
        for at, line in enumerate(lines)
        if line.startswith("    plain: ")
    }


def test_equal_outcomes_of_every_kind_take_two_runs_and_list_nothing(project, check):
    project.write("test_skipped.py", "pytest.skip('no', allow_module_level=True)").tests("""
        @pytest.fixture
        def broken(): raise ValueError
        def test_passes(): pass
        def test_fails(): assert False
        def test_errors(broken): pass
        def test_skips(): pytest.skip()
        @pytest.mark.xfail
        def test_xfails(): assert False
    """)
    result = check("-n2")
    assert (result.code, result.out.count("check: running")) == (0, 2)
    assert "No difference under warden with 2 workers: 5 tests, exit code 1." in result.out
    assert "test_fails" not in result.out


def test_each_phase_and_expected_failures_are_told_apart(project, check):
    project.tests(f"""
        @pytest.fixture
        def before(): assert not {SUPERVISED}
        @pytest.fixture
        def after():
            yield
            assert not {SUPERVISED}
        def test_same(): pass
        def test_setup(before): pass
        def test_teardown(after): pass
        @pytest.mark.xfail
        def test_xfail(): assert {SUPERVISED}
        def test_skip():
            pytest.skip() if {SUPERVISED} else pytest.xfail()
    """)
    result = check()
    assert result.code == 1
    assert listed(result) == {
        "test_it.py::test_setup": ("passed", "error in setup"),
        "test_it.py::test_teardown": ("passed", "passed, error in teardown"),
        "test_it.py::test_xfail": ("xfailed", "xpassed"),
        "test_it.py::test_skip": ("xfailed", "skipped"),
    }
    assert "4 outcomes of 5 tests, and the exit code (plain: 0; warden: 1)." in result.out


def test_another_subtest_fails(project, check):
    project.tests(f"""
        import unittest
        class TestIt(unittest.TestCase):
            def test_it(self):
                for number in range(3):
                    with self.subTest(object()):
                        assert number != ({SUPERVISED})
    """)
    result = check()
    # Before version 9, pytest does not report subtests.
    if pytest.version_tuple < (9,):
        assert result.code == 0
    else:
        ((plain, supervised),) = listed(result).values()
        assert plain.endswith("subtest 1 failed, subtest 2 passed")
        assert supervised.endswith("subtest 1 passed, subtest 2 failed")


def test_tests_that_share_an_id_are_counted(project, check):
    project.tests(f"""
        runs = []
        def test_it():
            runs.append(1)
            assert len(runs) > 1 or not {SUPERVISED}
    """)
    ((plain, supervised),) = listed(check("-n1", "--keep-duplicates", *["test_it.py"] * 3)).values()
    assert (plain, supervised) == ("3 times passed", "failed, 2 times passed")


def test_missing_and_extra_tests(project, check):
    project.tests(f"""
        def test_same(): pass
        if {SUPERVISED}:
            def test_extra(): pass
        else:
            def test_missing(): pass
    """)
    result = check()
    assert result.code == 1
    assert listed(result) == {
        "test_it.py::test_missing": ("passed", "not run"),
        "test_it.py::test_extra": ("not run", "passed"),
    }


def test_a_collection_error_is_listed_without_the_tests_that_it_stopped(project, check):
    project.write("test_broken.py", f"assert not {SUPERVISED}, 'the reason'")
    project.tests("def test_a(): pass\ndef test_b(): pass")
    result = check()
    assert result.code == 1
    assert listed(result) == {"test_broken.py": ("no error", "collection error")}
    assert "the reason" in result.out
    assert "The run under warden stopped early, so 2 tests could not be compared." in result.out


def test_only_the_exit_code_differs(project, check):
    project.conftest("""
        def pytest_sessionfinish(session):
            if session.config.getoption("warden"):
                session.exitstatus = 1
    """).tests("def test_it(): pass")
    result = check("-n2")
    assert (result.code, listed(result)) == (1, {"exit code": ("0", "1")})
    assert "The run under warden ended with:" in result.out


@pytest.mark.parametrize(("body", "code"), [("pass", 0), (f"assert not {SUPERVISED}", 1)])
def test_ids_that_are_new_in_each_run_are_compared_by_function(project, check, body, code):
    project.tests(f"""
        @pytest.mark.parametrize("value", [os.urandom(8).hex(), os.urandom(8).hex()])
        def test_it(value): {body}
    """)
    result = check()
    assert result.code == code
    assert list(listed(result)) == ["test_it.py::test_it[*]"] * code
    assert "2 tests had another id in each run" in result.out


def test_all_runs_share_a_hash_seed(project, check):
    project.tests("""
        @pytest.mark.parametrize("pair", enumerate({f"word{n}" for n in range(20)}), ids=str)
        def test_it(pair): assert hash(pair[1]) % 2
    """)
    result = check()
    assert result.code == 0
    assert "another id" not in result.out


def test_a_pytest_run_inside_a_test_is_not_recorded(project, check):
    project.write("inner/check_inner.py", "def test_inner(): pass").tests(f"""
        def test_it():
            if {SUPERVISED}:
                args = ["-pwarden", "inner/check_inner.py"]
                subprocess.run([sys.executable, "-m", "pytest", *args], check=True)
                assert pytest.main(args) == 0
    """)
    result = check()
    assert result.code == 0
    assert ": 1 test," in result.out


def test_patched_functions_do_not_disturb_the_recording(project, check):
    project.tests("""
        import json
        def test_it(monkeypatch):
            monkeypatch.setattr(json, "dumps", None)
            monkeypatch.setattr(os, "getpid", lambda: 1)
            assert False
    """)
    assert check().code == 0


def test_a_message_that_cannot_be_encoded_is_escaped(project, check):
    project.tests(f"""
        def test_it():
            if {SUPERVISED}:
                raise ValueError("caf\\xe9")
    """)
    project.env["PYTHONIOENCODING"] = "ascii"
    assert "failed - ValueError: caf\\xe9" in check("-n1").out


def test_all_runs_are_shuffled_alike(project, check):
    project.conftest("""
        def pytest_addoption(parser):
            parser.addoption("--randomly-seed", default="default")
    """).tests("def test_it(request): note('seeds', request.config.option.randomly_seed)")
    assert check().code == 0
    supervised, plain = project.notes("seeds")
    assert supervised == plain != "default"
