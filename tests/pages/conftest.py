import re

import pytest
from browsers import OFFLINE
from needs import CHROMIUM
from terminals import Terminal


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


class Host(Terminal):
    """`pytest --warden-ui` on a terminal."""

    def quit(self):
        """Presses Ctrl-C, and returns the exit code."""
        self.type("\x03")
        return self.wait().code

    def drain(self):
        """Reads what there is, because a run waits while its terminal is full."""
        while self.has_more():
            assert self.read()
        return self.text

    def quit_when_idle(self):
        """Like `quit`, but first lets any run end whose start is on the screen."""
        while self.has_more() or not self.text.endswith("(Ctrl-C to quit)\n"):
            assert self.read()
        return self.quit()


@pytest.fixture
def dashboard(project, page):
    """Starts a `Host` and opens its page. Presses Ctrl-C at the end, unless the test has."""
    hosts = []

    def start(*args):
        project.write(".gitignore", "*.notes")
        hosts.append(Host(project, "--warden-ui", "-Wignore", *args))
        page.goto(re.search(r"http://\S+", hosts[0].expect("/\n"))[0])
        return hosts[0]

    yield start
    if hosts[0].run.process.returncode is None:
        hosts[0].quit()
