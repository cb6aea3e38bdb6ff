"""One of these tests hangs with a child process. Run it with --warden --timeout=2."""

import subprocess
import sys
import time

import pytest


@pytest.mark.parametrize("page", ["home", "search", "basket", "checkout"])
def test_page_loads(page):
    time.sleep(0.2)
    assert page.isalpha()


def test_hangs_with_a_child():
    server = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(3600)"])
    print("waiting for a server that never answers")
    assert server.wait() == 0


def test_runs_after_the_hang():
    assert sum(range(4)) == 6
