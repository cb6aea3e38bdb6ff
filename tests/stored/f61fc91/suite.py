"""The suite that the files in this folder were recorded from, as test_suite.py. Do not edit it."""

import logging
import os
import time
import warnings
from pathlib import Path

import pytest


@pytest.fixture(scope="module")
def database():
    time.sleep(0.1)


@pytest.fixture
def broken():
    raise OSError("no device")


def test_passes(database):
    pass


def test_fails(database):
    answer = 41
    print("to stdout")
    logging.error("to the log")
    try:
        int("x")
    except ValueError as error:
        raise KeyError(answer) from error


def test_errs(broken):
    pass


def test_skips():
    pytest.skip("not today")


@pytest.mark.xfail(reason="known")
def test_xfails():
    raise NotImplementedError


@pytest.mark.xfail(reason="mended")
def test_xpasses():
    pass


def test_subtests(subtests):
    for number in range(2):
        with subtests.test(number=number):
            assert number == 0


def test_warns():
    warnings.warn("an old call", UserWarning, stacklevel=1)


def test_properties(record_property, record_testsuite_property):
    record_property("ticket", "T-1")
    record_testsuite_property("build", "7")


@pytest.mark.timeout(2, func_only=True)
def test_hangs():
    tries = 3
    time.sleep(3600 * tries)


def test_crashes():
    os._exit(3)


@pytest.mark.flaky(reruns=1)
def test_passes_on_a_rerun(request):
    assert request.node.execution_count == 2


def test_flaky():
    assert "FLAKY_FAILS" not in os.environ


@pytest.mark.parametrize("value", [1, "é", Path("a"), {"key": 2}, pytest.param(3, id="x" * 300)])
def test_values(value):
    pass
