import pytest
from browsers import OFFLINE
from needs import CHROMIUM

pytestmark = pytest.mark.needs("plugins")


@pytest.mark.start_methods("fork", "spawn")
@pytest.mark.needs("chromium")
@pytest.mark.parametrize("stuck", ["page.wait_for_timeout(3_600_000)", "hang_holding_the_gil()"])
def test_a_browser_is_gone_when_its_hang_is_reported(project, stuck):
    project.plugins.append("playwright")
    project.conftest(f"""
        @pytest.fixture(scope="session")
        def base_url(): return None
        @pytest.fixture(scope="session")
        def browser_type_launch_args():
            return {{"executable_path": {CHROMIUM!r}, "args": {OFFLINE!r}}}
        def pytest_runtest_logreport(report):
            if report.failed and report.when == "call" and not worker():
                note("alive", [pid for pid in noted("tree")[0] if os.path.exists(f"/proc/{{pid}}")])
    """).tests(f"""
        import glob
        def descendants(pid):
            files = glob.glob(f"/proc/{{pid}}/task/*/children")
            children = [child for file in files for child in open(file).read().split()]
            return children + [below for child in children for below in descendants(child)]
        def test_leaves_an_artifact():
            os.makedirs("test-results"); open("test-results/kept", "w").close()
        @pytest.fixture
        def loaded_page(page):
            page.set_content("<h1>ready</h1>")
            note("tree", [pid for pid in descendants(os.getppid()) if int(pid) != os.getpid()])
        @pytest.mark.timeout(2, func_only=True)
        def test_hangs(page, loaded_page): {stuck}
        def test_next(): assert os.path.exists("test-results/kept")
    """)
    project.write("test-results/stale", "")
    project.run("--warden-grace=2").expect(
        "1 failed, 2 passed", "Timeout", "chromium", "--type=renderer"
    )
    assert len(project.notes("tree")[0]) > 3
    assert project.notes("alive") == [[]]
