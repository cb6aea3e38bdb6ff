"""A run with a closed standard stream ends as plain pytest does."""

import functools
import os

import pytest


@pytest.mark.parametrize("args", [[], ["-n2"], ["-s", "-pno:faulthandler"]], ids=" ".join)
@pytest.mark.parametrize("fd", range(3), ids=["stdin", "stdout", "stderr"])
@pytest.mark.start_methods("fork", "spawn")
def test_a_closed_stream(project, fd, args):
    project.tests("def test_a(): os.write(2, b'said'); note('ran')")
    close = functools.partial(os.close, fd)
    plain = project.plain(*[arg for arg in args if arg != "-n2"], preexec_fn=close)
    expected = plain.code, project.notes("ran")
    project.forget_notes()
    assert (project.run(*args, preexec_fn=close).code, project.notes("ran")) == expected
