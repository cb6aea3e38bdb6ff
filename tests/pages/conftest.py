import pytest
from browsers import OFFLINE
from needs import CHROMIUM


@pytest.fixture
def page(project):
    """A real browser's page. A script error, or a request that leaves the machine, fails the test."""
    from playwright.sync_api import sync_playwright

    faults = []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=OFFLINE)
        project.disown_children()
        opened = browser.new_page(viewport={"width": 1280, "height": 800})
        opened.on("pageerror", faults.append)
        opened.on(
            "request",
            lambda r: r.url.startswith(("file:", "data:", "http://127.0.0.1:")) or faults.append(r),
        )
        yield opened
        browser.close()
    assert faults == []
