"""The `changed` fixture: a project that is run with --warden-changed, edited, and run again."""

import pytest


class Changed:
    """Wraps a project. Each run returns the names of the tests that ran."""

    def __init__(self, project):
        self.project = project
        self.result = None
        project.warden_args[0] = "--warden-changed-why"

    def write(self, **files):
        """Write Python modules, by their names."""
        for name, text in files.items():
            self.project.write(f"{name}.py", text)
        return self

    def run(self, *args):
        self.result = self.project.run(*args)
        assert "warden: warning" not in self.result.out
        return {name.removeprefix("test_") for name, _ in self.result.cases}

    def record(self, *args):
        """Run until nothing is left to run."""
        self.run(*args)
        assert self.result.code == 0
        assert self.run(*args) == set()
        assert self.result.code == 0
        return self

    def edit(self, name, old, new):
        file = self.project.path / name
        text = file.read_text()
        assert old in text
        file.write_text(text.replace(old, new, 1))
        return self


@pytest.fixture
def changed(project):
    return Changed(project)
