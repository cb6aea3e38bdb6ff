import re

import pytest
from browsers import button, expect, panel, row
from editors import ADDRESS, Editor

pytestmark = pytest.mark.needs("chromium", "plugins")

HOSTILE = "</script><img src=x onerror=document.title='broken'>"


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
            sleeper("helper"); print("first \\x1b[1;31mline\\x1b[2K"); wait_for("more"); print("second line")
            hang()
    """)
    dashboard("--timeout=300")
    expect(page.get_by_role("status")).to_have_text("Running")
    expect(panel(page, "Running now")).to_contain_text(re.compile(r"test_hangs.*4 min \d+ s left"))
    expect(page.locator(".legend")).to_contain_text("running")
    expect(panel(page, "Failures")).to_contain_text("assert 41 == 42")
    expect(row(page, "test_it.py")).to_contain_text("1 failed")
    button(page, "test_it.py::test_fails").click()
    expect(page.locator(".here")).to_contain_text("assert answer == 42")
    expect(page.locator("dl")).to_have_text("answer41")
    expect(panel(page, "Captured stdout call")).to_contain_text("said out")

    row(page, "test_hangs").click()
    expect(panel(page, "Output so far")).to_contain_text("first line")
    project.note("more")
    expect(panel(page, "Output so far")).to_contain_text("first line\nsecond line")
    expect(panel(page, "Processes")).to_contain_text(re.compile(r"helper\d+\d+%\d+ MiB"))
    button(page, "Show stack now").click()
    expect(panel(page, "Stack")).to_contain_text("time.sleep(3600)")
    page.reload()
    button(page, "Kill").click()
    expect(panel(page, "Failure")).to_contain_text("killed from the dashboard")
    expect(page.get_by_role("status")).to_have_text("Failed")

    expect(page.locator(".chips")).to_have_text("2 failed1 passed")
    row(page, "test_fails").click()
    expect(panel(page, "History")).to_contain_text("1 of the last 1 failed")


def test_partial_queued_and_stopped_runs_never_erase_a_failure(project, page, dashboard):
    project.write("test_other.py", "def test_d(): note('runs', 'd'); sleeper('forgotten')")
    project.tests("""
        def test_a():
            note("runs", "a")
            while os.path.exists("../stuck"): time.sleep(0.01)
            assert False
        class TestGroup:
            def test_b(self): note("runs", "b")
            def test_c(self): note("runs", "c")
    """)
    stuck, status = project.path.parent / "stuck", page.get_by_role("status")
    terminal = dashboard()

    def tests_run():
        output = terminal.expect("Ctrl-C to quit")
        expect(status).to_have_text("Failed")
        expect(page.locator(".chips")).to_have_text("1 failed3 passed")
        names = "".join(project.notes("runs"))
        (project.path / "runs.notes").unlink()
        return names, "warden: the whole suite: 1 failed, 3 passed" in output

    assert tests_run() == ("abcd", False)
    row(page, "test_d").click()
    expect(panel(page, "Leaked processes")).to_contain_text("forgotten")
    row(page, "TestGroup").click()
    page.keyboard.press("r")
    assert tests_run() == ("bc", True)
    expect(page.locator(".facts")).to_contain_text("the last run took")
    button(page, "Rerun file").click()
    assert tests_run() == ("abc", True)

    stuck.touch()
    button(page, "Rerun failed").click()
    expect(row(page, "test_a").get_by_role("img")).to_have_accessible_name("running")
    row(page, "test_d").click()
    button(page, "Rerun").click()
    expect(page.locator(".facts")).to_contain_text("a rerun is queued")
    stuck.unlink()
    assert tests_run() == ("ad", True)

    stuck.touch()
    button(page, "Rerun failed").click()
    project.wait_for("runs")
    button(page, "Stop").click()
    assert tests_run() == ("a", True)
    assert terminal.quit() == 1


def test_counts_are_the_terminals_and_failures_can_be_read_after_the_exit(project, page, dashboard):
    project.write("test_skipped.py", "pytest.skip('not today', allow_module_level=True)")
    project.tests("""
        import unittest
        class TestOld(unittest.TestCase):
            def test_sub(self):
                for n in range(2):
                    with self.subTest(n=n): assert n
        @pytest.fixture
        def breaks(): yield; 1 / 0
        def test_teardown(breaks): pass
        def test_mistyped(tmp_pth): pass
        @pytest.mark.xfail
        @pytest.mark.parametrize("n", range(2))
        def test_expected(n): assert n
    """)
    page.set_viewport_size({"width": 380, "height": 800})
    terminal = dashboard("-v")
    counts = re.search(r"= (\d+ failed.*) in ", terminal.expect("Ctrl-C to quit"))[1]
    expect(page.locator(".chips button")).to_have_text(counts.split(", "))
    expect(row(page, "test_sub").get_by_role("img")).to_have_accessible_name("failed")
    assert page.evaluate("document.documentElement.scrollWidth") == 380
    assert terminal.quit() == 1
    expect(page.get_by_role("alert")).to_contain_text("pytest has exited")
    button(page, "test_it.py::test_mistyped").click()
    expect(panel(page, "Error in setup")).to_contain_text("fixture 'tmp_pth' not found")
    expect(page.locator(".frame")).to_have_count(0)
    expect(page.locator(".actions button:enabled")).to_have_count(0)


def test_asking_for_a_stack_does_not_end_a_sleep_in_c(project, page, dashboard):
    project.tests("def test_a(): ctypes.CDLL(None).sleep(3600)")
    dashboard()
    row(page, "test_a").click()
    expect(panel(page, "Processes")).to_contain_text("0%")
    place = button(page, "Kill").bounding_box()
    button(page, "Show stack now").click()
    expect(panel(page, "Stack")).to_contain_text("sleeps in native code")
    button(page, "Kill").click()
    expect(page.get_by_role("status")).to_have_text("Failed")
    assert button(page, "Kill").bounding_box() == place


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
    page.keyboard.type("/")
    page.keyboard.press("Escape")
    expect(page.get_by_role("tree")).to_be_focused()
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
    dashboard("--warden-watch", "-n2")
    expect(page.get_by_role("status")).to_have_text("Passed")
    page.route("**/api/**", lambda route: route.abort())
    project.tests("def test_a(: pass")
    expect(page.get_by_role("alert")).to_contain_text("connection to pytest is lost")
    page.unroute("**/api/**")
    expect(page.get_by_role("alert")).to_be_hidden()
    expect(page.locator(".chips")).to_have_text("1 error1 out of date")
    button(page, "test_it.py::(collection)").click()
    expect(panel(page, "Cannot be collected")).to_contain_text("SyntaxError")
    project.conftest("import no_such_module")
    expect(panel(page, "pytest exited")).to_contain_text("no_such_module")
    expect(row(page, "test_a").get_by_role("img")).to_have_accessible_name("passed, out of date")


def test_one_test_is_debugged(project, page, dashboard):
    project.tests("def test_a():\n    pass\ndef test_b():\n    value = 7\n    assert value")
    dashboard("--warden-debug-port=0")
    expect(page.get_by_role("status")).to_have_text("Passed")
    row(page, "test_b").click()
    button(page, "Debug").click()
    expect(page.get_by_role("alert")).to_contain_text(re.compile("test_b: .* for a debugger at"))
    expect(page.get_by_role("status")).to_have_text("Debugging")
    port = re.search(ADDRESS, page.get_by_role("alert").inner_text() + " ")[1]
    editor = Editor.attach(int(port), [(project.path / "test_it.py", 6)])
    assert (editor.next_stop()["reason"], editor.evaluate("value")) == ("breakpoint", "7")
    expect(page.get_by_role("alert")).to_contain_text("test_b: a debugger is attached")
    editor.go_on()
    assert editor.next_stop() is None
    expect(page.get_by_role("status")).to_have_text("Passed")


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


def test_the_header_shows_the_tests_that_wait_for_a_resource(project, page, dashboard):
    project.tests("""
    @pytest.mark.warden_resource("gpu", 2)
    @pytest.mark.parametrize("n", range(3))
    def test_it(n):
        while not noted("go"): time.sleep(0.01)
    """)
    dashboard("-n2", "--warden-resource=gpu=3", "--warden-watch")
    expect(page.get_by_text("2 waiting for gpu (2 of 3 held)")).to_be_visible()
    project.note("go")
    expect(page.get_by_role("status")).to_have_text("Passed")


def test_the_explain_button_names_the_polluter(project, page, dashboard):
    project.tests("L = []\ndef test_pollutes(): L.append(1)\ndef test_victim(): assert not L")
    dashboard("--warden-watch")
    expect(page.get_by_role("status")).to_have_text("Failed")
    button(page, "test_it.py::test_victim").click()
    button(page, "Explain").click()
    expect(panel(page, "Why it fails")).to_contain_text("test_it.py::test_pollutes")
    expect(panel(page, "Why it fails")).to_contain_text("global: test_it.L")
