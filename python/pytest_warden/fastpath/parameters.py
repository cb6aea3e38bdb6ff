"""Gives a test its plain parameters without the hook calls of a fixture.

pytest passes each value of ``parametrize`` through a fixture that only returns it.
"""

from __future__ import annotations

import functools
from typing import Any

from _pytest import python
from _pytest.scope import Scope

from pytest_warden.fastpath.patcher import Known, Patcher
from pytest_warden.pytest_api import hooks

KNOWN: Known = {
    "_pytest.python": ("DirectParamFixtureDef", "get_direct_param_fixture_func"),
    "_pytest.fixtures": ("FixtureDef.execute", "FixtureDef.cache_key", "pytest_fixture_setup"),
}


def install(patcher: Patcher) -> None:
    config, kind = patcher.config, python.DirectParamFixtureDef
    stock = kind.execute
    setting_up = config.hook.pytest_fixture_setup._hookimpls
    finishing = config.hook.pytest_fixture_post_finalizer._hookimpls
    checked: object = None
    is_watched = True

    def execute(self: Any, request: Any) -> object:
        __tracebackhide__ = True
        nonlocal checked, is_watched
        if (setting_up, finishing) != checked:
            checked = setting_up.copy(), finishing.copy()
            is_watched = any(hooks.is_foreign(hook.plugin) for hook in setting_up + finishing)
        is_fresh = self.cached_result is None and not self._finalizers
        is_usual = request.config is config and request._scope is Scope.Function
        if is_watched or not (is_fresh and is_usual) or hooks.is_traced(config):
            return stock(self, request)
        value = request.param
        self.cached_result = (value, value, None)
        self.addfinalizer(functools.partial(announce_end, self, request, len(finishing)))
        request.node.addfinalizer(functools.partial(self.finish, request=request))
        return value

    def announce_end(definition: Any, request: Any, listeners: int) -> None:
        """For a plugin that has been registered during the test."""
        if len(finishing) != listeners:
            request.node.ihook.pytest_fixture_post_finalizer(fixturedef=definition, request=request)

    if not getattr(config.option, "setupshow", False):
        patcher.set(kind, "execute", execute)
