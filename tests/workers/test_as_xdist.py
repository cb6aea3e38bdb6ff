"""A parallel run looks to plugins and scripts as xdist's does, whether or not that is installed."""

import pytest

TESTS = "def test_a(): pass\ndef test_b(): pass\ndef test_c(): pass"


@pytest.fixture(params=[[], ["xdist"]], ids=["alone", "beside xdist"])
def parallel(project, request):
    project.plugins += request.param
    return project.tests(TESTS)


def test_the_controllers_session_and_options(parallel):
    parallel.conftest("""
        def pytest_xdist_setupnodes(config, specs):
            has_session = config.pluginmanager.has_plugin("dsession")
            note("seen", [[s.id for s in specs], has_session, config.option.dist, len(config.option.tx)])
        def pytest_collection_modifyitems(config): note("grouped", config.option.loadgroup)
    """)
    parallel.run("-n2", "--warden-dist=loadgroup").expect("3 passed")
    assert parallel.notes("seen") == [[["gw0", "gw1"], True, "loadgroup", 2]]
    assert parallel.notes("grouped") == [True, True]


def test_an_editors_plugin_may_limit_auto_by_the_arguments(parallel):
    parallel.write(
        "editor.py",
        """
        import pytest
        @pytest.hookimpl(wrapper=True, optionalhook=True)
        def pytest_xdist_auto_num_workers(config):
            return min((yield), len(config.option.file_or_dir))
        """,
    )
    parallel.env["PYTHON_CPU_COUNT"] = "3"
    ids = [f"test_it.py::test_{name}" for name in "abc"]
    parallel.run("-peditor", "-nauto", *ids[:2]).expect("2 passed", "with 2 worker(s)")
    parallel.run("-peditor", "-nauto", *ids).expect("3 passed", "with 3 worker(s)")


def test_its_rarer_flags_are_known(parallel):
    parallel.tests("def test_id(testrun_uid): assert testrun_uid == 'mine'")
    parallel.run("-n2", "-d", "--testrunuid=mine", "--maxschedchunk=3").expect("1 passed")
    assert "--rsyncdir has no meaning" in parallel.run("--rsyncdir=.").out


def test_what_a_report_hook_prints_appears_once(parallel):
    parallel.conftest("def pytest_runtest_logfinish(nodeid): print('##done', nodeid)")
    assert parallel.run("-n2").expect("3 passed").out.count("##done") == 3
