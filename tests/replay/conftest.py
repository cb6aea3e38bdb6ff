"""Running `pytest-warden replay` and `explain` on the project."""

import json

import pytest


@pytest.fixture
def replay(project):
    return lambda *args: project.python("-m", "pytest_warden", "replay", *map(str, args))


@pytest.fixture
def explain(project):
    """Returns the JSON answer for a test of test_it.py. Without a record, warden needs its -p."""

    def run(name, *args):
        command = ["explain", f"test_it.py::{name}", "--json", *args, "--", "-pwarden"]
        result = project.python("-m", "pytest_warden", *command)
        answer = json.loads(result.out)
        answer["tests"] = [test.partition("::")[2] for test in answer["tests"]]
        return answer | {"code": result.code}

    return run
