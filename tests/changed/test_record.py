"""Which passes the record keeps, and what becomes of a record that cannot be used."""

import socket

import pytest

LIB = "def one(): return 1\ndef two(): return 2\n"


@pytest.fixture
def pair(changed):
    return changed.write(
        lib=LIB,
        test_one="import lib\ndef test_one(): assert lib.one()",
        test_two="import lib\ndef test_two(): assert lib.two()",
    )


def test_tests_that_did_not_pass_run_again(changed):
    changed.project.tests("""
        @pytest.fixture
        def broken():
            yield
            raise OSError
        def test_passes(): pass
        def test_fails(): assert 0
        def test_teardown(broken): pass
        @pytest.mark.skipif(False, reason="")
        def test_skips_itself(): pytest.skip("the service is down")
        @pytest.mark.skipif(not os.environ.get("WANTED"), reason="")
        def test_marked(): pass
        import unittest
        @unittest.skipUnless(os.environ.get("WANTED"), "")
        class TestSkipped(unittest.TestCase):
            def test_in_class(self): pass
        class TestOther(unittest.TestCase):
            @unittest.skip("")
            def test_method(self): pass
        @pytest.mark.xfail
        def test_xfail(): assert 0
        def test_crashes(): os._exit(1)
        @pytest.mark.timeout(0.2)
        def test_hangs(): hang()
        def test_after(): pass
        def test_optional(): pytest.importorskip("optional")
    """)
    unsettled = {"fails", "teardown", "skips_itself", "crashes", "hangs"}
    changed.run("-n2")
    assert changed.run("-n2") == unsettled
    assert "test_fails: it did not pass" in changed.result.out
    changed.project.env["WANTED"] = "1"
    assert changed.run("-n2") >= {"marked", "in_class"}
    assert "optional" in changed.write(optional="").run("-n2")


def test_a_test_that_was_skipped_for_a_service_runs_once_the_service_is_up(changed):
    with socket.socket() as service:
        service.bind(("127.0.0.1", 0))
        changed.project.tests(f"""
            import socket
            with socket.socket() as probe:
                IS_DOWN = probe.connect_ex({service.getsockname()}) != 0
            @pytest.mark.skipif(IS_DOWN, reason="")
            def test_service(): pass
            def test_other(): pass
        """)
        changed.record()
        service.listen()
        assert changed.run() == {"service"}


def test_a_revert_and_a_partial_run(pair):
    pair.record()
    pair.edit("lib.py", "return 1", "return 3").edit("lib.py", "return 2", "return 4")
    assert pair.run("-k", "one") == {"one"}
    assert pair.run() == {"two"}
    assert pair.write(lib=LIB).run() == set()
    assert pair.edit("lib.py", "return 1", "return 0").run() == {"one"}
    assert pair.write(lib=LIB).run("--lf") == {"one"}


def test_the_reason_is_not_an_edit_that_was_reverted(changed):
    changed.project.write("data.txt", "1")
    changed.write(lib=LIB, test_it="import lib\ndef test_it(): lib.one(); open('data.txt').close()")
    changed.run()
    assert changed.edit("lib.py", "return 1", "return 3").run() == {"it"}
    changed.write(lib=LIB).edit("data.txt", "1", "2").run()
    changed.result.expect("1 passed", "test_it: data.txt changed")


def test_tests_that_a_stopped_run_did_not_reach_are_still_due(pair):
    pair.record().edit("lib.py", "return 1", "return 0").edit("lib.py", "return 2", "return 4")
    assert pair.run("-x") == {"one"}
    assert pair.run() == {"one", "two"}


def test_a_save_during_the_run_counts_as_a_change(pair):
    pair.project.write("data.txt", "1").write(
        "test_two.py",
        """
        import lib
        def test_two():
            assert lib.two() and pathlib.Path("data.txt").read_text()
            note("ran")
            wait_for("saved")
    """,
    )
    pair.project.write("pytest.ini", "[pytest]\nwarden_changed_ignore = *.notes")
    run = pair.project.start()
    pair.project.wait_for("ran")
    pair.edit("lib.py", "return 1", "return 3").edit("data.txt", "1", "2").project.note("saved")
    run.wait().expect("2 passed")
    assert pair.run() == {"one", "two"}
    assert pair.run() == set()


def test_a_run_that_something_else_has_failed_records_no_pass(pair):
    pair.write(
        conftest="""
        def pytest_sessionfinish(session):
            if session.testscollected:
                session.exitstatus = 1
    """
    )
    for _ in range(2):
        assert pair.run() == {"one", "two"}
        assert pair.result.code == 1


def test_an_unusable_record_means_a_full_run_and_one_line(pair):
    pair.run()
    file = pair.project.path / ".pytest_warden/dependencies.bin"
    whole = file.read_bytes()
    start = whole.index(b"\n") + 1
    for content, reason in [
        (whole[:-1] + bytes([whole[-1] ^ 1]), "it is damaged"),
        (whole[:start] + b"\x09" + whole[start + 1 :], "its format is version 9"),
        (b"", "it is damaged"),
        (b"someone else's", "it is not a record of pytest-warden's"),
    ]:
        file.write_bytes(content)
        assert pair.run() == {"one", "two"}
        pair.result.expect("2 passed", f"all 2 tests chosen, because cannot use {file}: {reason}")
    assert file.read_bytes() == b"someone else's"


def test_a_record_among_the_projects_files_is_no_dependency(pair):
    pair.record("--warden-changed-record=record.bin")


def test_a_file_that_is_named_like_the_record_is_a_dependency(pair):
    flag = "--warden-changed-record=lib"
    assert pair.record(flag).edit("lib.py", "return 1", "return 3").run(flag) == {"one"}


def test_a_damaged_cache_of_parsed_sources_costs_no_pass(pair):
    cache = pair.record().project.path / ".pytest_warden/dependencies.bin.sources"
    cache.write_bytes(cache.read_bytes()[:-1])
    assert pair.edit("lib.py", "return 1", "return 3").run() == {"one"}
    assert pair.edit("lib.py", "return 2", "return 4").run() == {"two"}
    assert pair.run() == set()
