"""Running ``pytest-warden check`` on the project."""

import sys

import pytest
from harness import Run


@pytest.fixture
def start_check(project):
    def start(*args, own=()):
        plugins = [f"-p{name}" for name in project.plugins]
        command = [sys.executable, "-m", "pytest_warden", "check", *own, "--", *plugins, *args]
        return Run(project, command)

    return start


@pytest.fixture
def check(start_check):
    return lambda *args, **options: start_check(*args, **options).wait()
