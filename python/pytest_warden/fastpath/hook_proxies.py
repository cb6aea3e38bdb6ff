"""Caches ``Session.gethookproxy``.

pytest works out which conftests apply to a node at each of the node's many hook calls. The answer
depends only on the node's path and on the conftests that have been loaded, and those only grow.
"""

from __future__ import annotations

from typing import Any

from pytest_warden.fastpath.patcher import Known, Patcher

KNOWN: Known = {
    "_pytest.main": ("Session.gethookproxy", "FSHookProxy"),
    "_pytest.config": ("PytestPluginManager._getconftestmodules",),
}


def install(patcher: Patcher) -> None:
    manager = patcher.config.pluginmanager
    conftests, folders = manager._conftest_plugins, manager._dirpath2confmods
    stock = patcher.session.gethookproxy
    # A file's nodes share one path object, whose hash and comparison are slow.
    last: tuple[object, int, int, Any] = (None, 0, 0, None)

    def gethookproxy(fspath: Any) -> Any:
        nonlocal last
        path, conftest_count, folder_count, proxy = last
        if fspath is not path or conftest_count != len(conftests) or folder_count != len(folders):
            proxy = stock(fspath)
            last = fspath, len(conftests), len(folders), proxy
        return proxy

    patcher.set(patcher.session, "gethookproxy", gethookproxy)
