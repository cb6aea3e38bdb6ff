import re

import pytest
from browsers import expect
from editors import ADDRESS, Editor
from terminals import Terminal

pytestmark = pytest.mark.needs("chromium", "plugins")

HOSTILE = "</script><img src=x onerror=document.title='broken'>"


@pytest.fixture
def dashboard(project, page):
    """Starts pytest on a terminal, opens its page, and presses Ctrl-C at the end."""
    terminals = []

    def start(*args):
        terminals.append(Terminal(project, "--warden-ui", "-Wignore", *args))
        page.goto(re.search(r"http://\S+", terminals[0].expect("/\n"))[0])
        return terminals[0]

    yield start
    terminals[0].type("\x03")
    terminals[0].wait()


def row(page, name):
    return page.get_by_role("treeitem").filter(has_text=name)


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def panel(page, title):
    return page.locator(".panel", has=page.get_by_role("heading", name=title))


def test_a_live_run_with_a_failure_and_a_hang_that_is_inspected_and_killed(
    project, page, dashboard
):
    project.tests("""
        def test_fails():
            answer = 41
            print("said" + " out")
            assert answer == 42
        def test_leaks(): sleeper("forgotten")
        def test_hangs():
            sleeper("helper"); print("first line"); wait_for("more"); print("second line")
            hang()
    """)
    dashboard("--timeout=300")
    expect(page.get_by_role("status")).to_have_text("Running")
    expect(panel(page, "Running now")).to_contain_text(re.compile(r"test_hangs.*4 min \d+ s left"))
    expect(page.locator(".legend")).to_contain_text("running")
    button(page, "test_it.py::test_fails").click()
    expect(page.locator(".here")).to_contain_text("assert answer == 42")
    expect(page.locator("dl")).to_have_text("answer41")
    expect(panel(page, "Captured stdout call")).to_contain_text("said out")

    row(page, "test_hangs").click()
    expect(panel(page, "Output so far")).to_contain_text("first line")
    project.note("more")
    expect(panel(page, "Output so far")).to_contain_text("second line")
    expect(panel(page, "Processes")).to_contain_text(re.compile(r"helper\d+\d+%\d+ MiB"))
    button(page, "Show stack now").click()
    expect(panel(page, "Stack")).to_contain_text("time.sleep(3600)")
    page.reload()
    button(page, "Kill").click()
    expect(panel(page, "Failure")).to_contain_text("killed from the dashboard")
    expect(page.get_by_role("status")).to_have_text("Failed")

    page.reload()
    expect(page.locator(".chips")).to_have_text("2 failed1 passed0 skipped0 not run")
    row(page, "test_fails").click()
    expect(panel(page, "History")).to_contain_text("1 of the last 1 failed")


def test_reruns_and_stop(project, page, dashboard):
    project.write(
        "test_other.py",
        "def test_b(): note('runs', 'b')\ndef test_c(): note('runs', 'c'); sleeper('forgotten')",
    )
    project.tests(
        "def test_a(): note('runs', 'a'); assert noted('mended'); noted('stuck') and hang()"
    )
    terminal = dashboard()

    def rerun(action, *expected):
        terminal.expect("Ctrl-C to quit")
        assert sorted(project.notes("runs")) == list(expected)
        (project.path / "runs.notes").unlink()
        expect(button(page, "Stop")).to_be_disabled()
        action()

    expect(page.get_by_role("status")).to_have_text("Failed")
    row(page, "test_c").click()
    expect(panel(page, "Leaked processes")).to_contain_text("forgotten")
    project.note("mended")
    rerun(button(page, "Rerun failed").click, "a", "b", "c")
    expect(page.get_by_role("status")).to_have_text("Rerun passed")
    expect(page.locator(".chips")).to_contain_text("0 failed3 passed")
    rerun(button(page, "Rerun file").click, "a")
    expect(page.locator(".facts")).to_contain_text("2 of 2")
    rerun(button(page, "Rerun").click, "b", "c")
    expect(page.locator(".facts")).to_contain_text("1 of 1")
    project.note("stuck")
    rerun(button(page, "Rerun all").click, "c")
    expect(row(page, "test_a").get_by_role("img")).to_have_accessible_name("running")
    button(page, "Stop").click()
    expect(page.get_by_role("status")).to_have_text("Stopped")


def test_the_tree_is_searched_filtered_and_walked_by_keyboard_and_names_stay_text(
    project, page, dashboard
):
    project.tests(f"""
        class TestGroup:
            def test_inner(self): pass
        @pytest.mark.parametrize("name", [{HOSTILE!r}])
        def test_hostile(name): print(name); assert not name
        @pytest.mark.parametrize("n", range(500))
        def test_many(n): pass
    """)
    dashboard("-q")
    expect(page.get_by_role("status")).to_have_text("Failed")
    assert page.get_by_role("treeitem").count() < 50
    page.keyboard.type("/many 499\n")
    expect(page.locator(".heading")).to_contain_text("test_many[499]")
    page.get_by_role("searchbox").fill("")
    page.get_by_role("tree").focus()
    for key in ("Home", "ArrowDown", "ArrowRight", "ArrowRight"):
        page.keyboard.press(key)
    expect(page.locator(".heading")).to_contain_text("test_inner")
    button(page, "1 failed").click()
    expect(page.get_by_role("treeitem")).to_have_count(2)
    row(page, "test_hostile").click()
    expect(panel(page, "Captured stdout call")).to_contain_text(HOSTILE)
    expect(page.locator(".heading")).to_contain_text(HOSTILE)
    assert (page.locator("img").count(), page.title()) == (0, "1 failed · project")


def test_a_lost_connection_is_mended_and_a_syntax_error_is_shown(project, page, dashboard):
    project.tests("def test_a(): pass")
    dashboard("--warden-watch")
    expect(page.get_by_role("status")).to_have_text("Passed")
    page.route("**/api/**", lambda route: route.abort())
    project.tests("def test_a(: pass")
    expect(page.get_by_role("alert")).to_contain_text("connection to pytest is lost")
    page.unroute("**/api/**")
    expect(page.get_by_role("alert")).to_be_hidden()
    expect(panel(page, "Cannot collect test_it.py")).to_contain_text("SyntaxError")
    project.conftest("import no_such_module")
    expect(panel(page, "pytest exited")).to_contain_text("no_such_module")


def test_one_test_is_debugged(project, page, dashboard):
    project.tests("def test_a():\n    pass\ndef test_b():\n    value = 7\n    assert value")
    dashboard("--warden-debug-port=0")
    expect(page.get_by_role("status")).to_have_text("Passed")
    row(page, "test_b").click()
    button(page, "Debug").click()
    expect(page.get_by_role("alert")).to_contain_text("for a debugger at")
    port = re.search(ADDRESS, page.get_by_role("alert").inner_text() + " ")[1]
    editor = Editor.attach(int(port), [(project.path / "test_it.py", 6)])
    assert (editor.next_stop()["reason"], editor.evaluate("value")) == ("breakpoint", "7")
    editor.go_on()
    assert editor.next_stop() is None
    expect(page.get_by_role("status")).to_have_text("Rerun passed")


def test_a_page_of_another_origin_cannot_act_even_with_the_token(project, page, dashboard):
    project.tests("def test_a(): note('runs')")
    dashboard()
    expect(page.get_by_role("status")).to_have_text("Passed")
    address = page.url
    assert page.goto(address.rsplit("/", 2)[0] + "/").status == 403
    page.goto(project.write("other.html", "<p>Another page").path.joinpath("other.html").as_uri())
    body = '{"verb": "rerun_all", "epoch": 1}'
    with page.expect_response("**/api/act") as refusal:
        page.evaluate(
            "([to, body]) => fetch(to, {method: 'POST', mode: 'no-cors', body}).catch(() => 0)",
            [f"{address}api/act", body],
        )
    assert (refusal.value.status, project.notes("runs")) == (403, [True])
