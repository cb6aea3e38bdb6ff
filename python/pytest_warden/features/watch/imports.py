"""Learning, in the first worker, which installed packages the project imports as it loads."""

from __future__ import annotations

import os
import sys
from importlib.machinery import PathFinder
from pathlib import Path
from types import FrameType
from typing import TYPE_CHECKING, Any, NamedTuple

from pytest_warden.protocol.codec import message
from pytest_warden.pytest_api import hooks, rewriting
from pytest_warden.runtime import audit
from pytest_warden.runtime.code_origin import CodeOrigin, package
from pytest_warden.worker.context import WorkerContext

if TYPE_CHECKING:
    import pytest


_TOOL_VARIABLES = ("PYTEST_", "COV_CORE_", "COVERAGE_")


@message("watch imports")
class ImportProfile(NamedTuple):
    """What the project has imported. See ``warden_ui::messages::ImportProfile``."""

    modules: list[str]
    barred: list[str]
    environment: list[str]
    folders: list[str]


def _is_shadowed(name: str, file: str) -> bool:
    """Whether ``sys.path``, as the project has changed it, finds another module of this name."""
    spec = PathFinder.find_spec(name)
    return bool(spec and spec.origin and spec.origin != file)


class Imports:
    """Watches collection, and sends the ``ImportProfile`` that says what can be preloaded."""

    def __init__(self, worker: WorkerContext) -> None:
        self._worker, self._config = worker, worker.config
        self._kind = CodeOrigin(str(worker.config.rootpath)).kind
        self._changed_variables: list[str] = []
        self._collected: set[str] = set()
        # A package may read the environment as it is imported. So modules that are imported after
        # the project has changed a variable are not preloaded.
        self._modules_before_change: list[str] | None = None
        self._stop_listening = audit.listen(("os.putenv", "os.unsetenv"), self._audit)

    def _audit(self, _event: str, args: tuple[Any, ...]) -> None:
        frame: FrameType | None = sys._getframe()
        while frame and frame.f_code.co_name != "<module>" and package(frame) != "pluggy":
            frame = frame.f_back
        by_library = (
            frame is not None
            and frame.f_code.co_name == "<module>"
            and self._kind(frame.f_code.co_filename) != "project"
        )
        if not by_library and not os.fsdecode(args[0]).startswith(_TOOL_VARIABLES):
            self._changed_variables.append(ascii(args[0]))
            self._modules_before_change = self._modules_before_change or list(sys.modules)

    def _is_project_folder(self, folder: str) -> bool:
        if self._config.rootpath.is_relative_to(folder) or Path(folder).is_relative_to(sys.prefix):
            return False
        module = os.path.join(folder, "module.py")
        return os.path.isdir(folder) and self._kind(module) == "project"

    def pytest_collectstart(self, collector: pytest.Collector) -> None:
        self._collected.add(str(collector.path))

    def pytest_collection_finish(self) -> None:
        self._stop_listening()
        config, files = self._config, {}
        for name, module in list(sys.modules.items()):
            spec = getattr(module, "__dict__", {}).get("__spec__")
            if getattr(spec, "name", None) == name and getattr(spec, "has_location", False):
                files[name] = str(spec.origin)  # type: ignore[union-attr]
        installed = {name for name, file in files.items() if self._kind(file) == "library"}
        plugins = {hooks.package_of(plugin) for plugin in config.pluginmanager.get_plugins()}
        # pytest rewrites these as it imports them, and coverage must see its sources imported.
        watched = [*rewriting.marked(config), *plugins, *config.getoption("cov_source", ())]
        watched += [name for name, file in files.items() if file in self._collected]
        barred = {str(name).partition(".")[0] for name in watched} & installed
        barred |= {
            name for name in installed if "." not in name and _is_shadowed(name, files[name])
        }
        parents = {os.path.dirname(file) for name, file in files.items() if "." not in name}
        folders = {os.path.abspath(folder) for folder in (*parents, *sys.path)}
        profile = ImportProfile(
            modules=[name for name in self._modules_before_change or files if name in installed],
            barred=sorted(barred - {"_pytest", "pytest", "pluggy", "pytest_warden"}),
            environment=self._changed_variables,
            folders=sorted(filter(self._is_project_folder, folders)),
        )
        self._worker.send(profile)
