"""A user who edits, reruns and stops at random. The page must then agree with a new pytest."""

import contextlib
import os
import random
import shutil
import sys

import pytest
from browsers import button
from harness import Run, wait_until

pytestmark = pytest.mark.needs("chromium", "plugins")

# Set this to try more sessions than CI has time for.
SESSIONS = int(os.environ.get("WARDEN_RANDOM_SESSIONS", "1"))
ROUNDS, STEPS = 3, 3
LABELS = {0: "Passed", 1: "Failed", 2: "Error", 4: "Error"}

# While the file `hold` exists, this test waits after reading its inputs.
READER = """
    def test_inputs():
        try:
            import library
            values = [library.VALUE, open("data.txt").read(), open("link.txt").read()]
            values += [case.read_text() for case in pathlib.Path("cases").iterdir()]
        finally:
            while os.path.exists("../../hold"): note("read"); time.sleep(0.02)
        assert "bad" not in values
"""
GOOD_TEST = "def test_a(): pass"
# Each file's possible contents. The first is the one at the start, and None deletes the file.
EDITS = {
    "data.txt": ["good", "bad"],
    "../target.txt": ["good", "bad"],
    "cases/new.txt": [None, "good", "bad"],
    "../editable/library.py": ["VALUE = 'good'", "VALUE = 'bad'", "VALUE = ="],
    "test_one.py": [GOOD_TEST, "def test_a(): assert 0", "def test_b(missing): pass", None],
    "test_two.py": [GOOD_TEST, "def test_a(", "pytest.skip(allow_module_level=True)"],
    "conftest.py": [
        "",
        "",
        "import missing",
        "def pytest_itemcollected(item): item.add_marker('xfail')",
    ],
}


class Session:
    """The project, and the user's actions on its files and on the page."""

    def __init__(self, project, page, seed):
        self.project, self.page, self.random = project, page, random.Random(seed)
        self.status, self.has_stopped, self.host = page.get_by_role("status"), False, None
        self.area = project.path.parent / "area"
        self.hold = self.area.parent / "hold"
        project.env["NOTES"] = str(project.path.parent)
        shutil.copytree(project.path, self.area / "project")
        project.path = self.area / "project"
        project.env["PYTHONPATH"] = "."
        project.write("pytest.ini", "[pytest]\npythonpath = ../editable").tests(READER)
        project.write("cases/old.txt", "good")
        (project.path / "link.txt").symlink_to("../target.txt")
        for name, contents in EDITS.items():
            self.save(name, contents[0])

    def save(self, name, content):
        print("save", name, content)
        if content is None:
            (self.project.path / name).unlink(missing_ok=True)
        else:
            self.project.write(name, content)

    def edit(self):
        name = self.random.choice(list(EDITS))
        self.save(name, self.random.choice([EDITS[name][0], *EDITS[name]]))

    def wait_until(self, condition):
        wait_until(lambda: self.host.drain() and condition())

    def wait_until_idle(self, may_pass):
        others = ("", "Collecting", "Running", "Stopping", "" if may_pass else "Passed")
        self.wait_until(lambda: self.status.inner_text() not in others)

    @contextlib.contextmanager
    def starting_a_run(self):
        before = self.host.drain()
        yield
        self.wait_until(lambda: self.host.text != before)

    def rerun_one(self):
        if count := self.page.get_by_role("treeitem").count():
            self.page.get_by_role("tree").focus()
            for key in ("Home", *["ArrowDown"] * self.random.randrange(count)):
                self.page.keyboard.press(key)
            with self.starting_a_run():
                self.page.keyboard.press("r")

    def rerun_all(self):
        with self.starting_a_run():
            button(self.page, "Rerun all").click()

    def during_a_run(self, action):
        """Acts while a test waits, or at once if no test can run."""
        reads = self.area.parent / "read.notes"
        reads.unlink(missing_ok=True)
        self.hold.touch()
        self.rerun_all()
        self.wait_until(lambda: reads.exists() or self.status.inner_text() == "Error")
        action()
        self.hold.unlink()

    def stop(self):
        self.has_stopped = True
        button(self.page, "Stop").dispatch_event("click")

    def step(self):
        self.random.choice(
            [
                self.edit,
                self.rerun_one,
                lambda: self.during_a_run(self.edit),
                lambda: self.during_a_run(self.stop),
            ]
        )()

    def new_pytest(self):
        """The exit code and the counts of plain pytest, on a copy of the files."""
        copy = self.area.with_name("copy")
        shutil.rmtree(copy, ignore_errors=True)
        shutil.copytree(self.area, copy, symlinks=True, ignore=shutil.ignore_patterns("*cache*"))
        command = [sys.executable, "-m", "pytest", "-Wignore"]
        result = Run(self.project, command, cwd=copy / "project").wait(survivors=True)
        return result.code, [] if result.code == 4 else result.counts.split(", ")

    def shows(self, code, counts):
        chips = self.page.locator(".chips button").all_inner_texts()
        if code > 1:
            # pytest has run no test, but the page may know some results from a rerun.
            chips, counts = (
                [each for each in given if "error" in each] for given in (chips, counts)
            )
        return self.status.inner_text() == LABELS[code] and (code == 4 or chips == counts)

    def wait_until_it_shows(self, code, counts):
        """Prints the page too, for the report of a failure."""
        try:
            self.wait_until(lambda: self.shows(code, counts))
        finally:
            print("expected", code, counts, "on the page:", self.page.inner_text("body"))


@pytest.mark.parametrize("seed", range(SESSIONS))
def test_the_page_and_the_exit_code_agree_with_a_new_pytest(project, page, dashboard, seed):
    session = Session(project, page, seed)
    session.host = dashboard("--warden-watch", *(["-n2"] if seed % 2 else []))
    for _ in range(ROUNDS):
        for _ in range(STEPS):
            session.step()
        code, counts = session.new_pytest()
        if session.has_stopped:
            # A stopped run may leave the page without an answer, but never with a false green.
            session.wait_until_idle(may_pass=code == 0)
            session.rerun_all()
            session.has_stopped = False
        session.wait_until_it_shows(code, counts)
    assert session.host.quit_when_idle() == code
