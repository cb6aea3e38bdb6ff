"""A plugin that installs the fast path in every session, also those that pytest's tests start."""

import pytest
from pytest_warden import fastpath
from pytest_warden.fastpath.patcher import Patcher


@pytest.hookimpl(wrapper=True)
def pytest_collection(session):
    patcher = Patcher(session.config)
    patcher.install(fastpath.COLLECTING)
    try:
        return (yield)
    finally:
        patcher.uninstall()


@pytest.hookimpl(wrapper=True)
def pytest_runtestloop(session):
    Patcher(session.config).install(fastpath.RUNNING)
    return (yield)
