import pytest
from browsers import expect

pytestmark = pytest.mark.needs("chromium", "plugins")

HOSTILE = "</script><img src=x onerror=document.title='broken'>"


def open_report(project, page, *args, **options):
    project.run("--poolwatch-html=run.html", *args, **options)
    page.goto((project.path / "run.html").as_uri())


def test_the_page_shows_the_run_and_keeps_ids_as_text(project, page):
    project.tests(f"""
        @pytest.fixture(scope="module")
        def database(): pass
        @pytest.mark.parametrize("n", [{HOSTILE!r}])
        def test_slow(n, database): time.sleep(2); assert False
        def test_quick(): pass
    """)
    open_report(project, page, "-n2")
    expect(page.locator("header")).to_contain_text("2 tests · 2 attempts · exit status 1")
    expect(page.locator(".panel", has_text="Slowest tests")).to_contain_text(
        f"test_slow[{HOSTILE}]"
    )
    expect(page.locator(".panel", has_text="Slowest fixtures")).to_contain_text("database")
    expect(page.locator(".advice")).to_contain_text("alone sets the finish time")
    expect(page.locator(".legend")).to_contain_text("failed")
    expect(page.locator(".legend")).to_contain_text("drain")
    page.locator("canvas").hover(position={"x": 600, "y": 35})
    expect(page.locator(".tip")).to_contain_text(HOSTILE)
    page.locator("canvas").press("+")
    page.get_by_role("button", name="Show all").click()
    expect(page.get_by_role("button", name="Show all")).to_be_hidden()
    assert (page.locator("img").count(), page.title()) == (0, "PoolWatch report")


def test_timeouts_and_crashes_are_told_from_failures_and_long_ids_are_cut(project, page):
    project.tests("""
        @pytest.mark.timeout(0.5)
        @pytest.mark.parametrize("n", [0], ids=["x" * 5000 + "end"])
        def test_hangs(n): hang()
        def test_crashes(): os._exit(1)
        def test_fails(): assert False
    """)
    open_report(project, page)
    expect(page.locator("header")).to_contain_text("3 attempts · 1 timed out · 1 crashed")
    expect(page.locator(".legend")).to_contain_text("failedtimeoutcrash")
    slowest = page.locator(".panel", has_text="Slowest tests")
    for name, outcome in [("xend]", "timeout"), ("test_crashes", "crash"), ("_fails", "failed")]:
        expect(slowest.locator("tr", has_text=name).locator("td").nth(1)).to_have_text(outcome)
    assert "x" * 200 not in page.locator("main").inner_text()


def test_a_run_without_warden_or_without_tests(project, page):
    open_report(project, page, warden=False)
    expect(page.locator("header")).to_contain_text("0 tests")
    open_report(project.tests("def test_a(): pass"), page, warden=False)
    expect(page.locator("header")).to_contain_text("1 test · 1 attempt ·")
    expect(page.locator(".legend")).to_have_text("passed")
