"""What the tests that drive Chromium share."""

# Chromium's flags that keep it from reaching any other machine.
OFFLINE = [
    "--disable-background-networking",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


def expect(actual):
    """Playwright's `expect`. The import is late, so that collection works without Playwright."""
    from playwright import sync_api

    sync_api.expect.set_options(timeout=30_000)
    return sync_api.expect(actual)


def row(page, name):
    """A row of the dashboard's tree."""
    return page.get_by_role("treeitem").filter(has_text=name)


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def panel(page, title):
    return page.locator(".panel", has=page.get_by_role("heading", name=title))
