"""Preloading packages in the zygote, unless a package's import is not safe to fork."""

from __future__ import annotations

import gc
import importlib
import json
import os
import sys
import threading
import warnings
from pathlib import Path

from pytest_warden.runtime.code_origin import CodeOrigin
from pytest_warden.runtime.files import descriptors
from pytest_warden.runtime.forking import generators, kernel

_OWN = ("pytest", "pytest_warden.startup.mode", "pytest_warden.worker.session")


def load(list_file: Path) -> None:
    """Tells the host that the zygote is ready, or else names an unsafe package and exits."""
    given = json.loads(list_file.read_bytes())
    packages: dict[str, list[str]] = {}
    for module in given["modules"]:
        if (package := module.partition(".")[0]) not in given["barred"]:
            packages.setdefault(package, []).append(module)
    # An installation adds or removes an entry in one of these folders.
    stamps = _stamps([entry for entry in sys.path if entry.endswith("-packages")])
    with os.fdopen(os.dup(1), "w") as host, open(os.devnull, "w") as null:
        os.dup2(null.fileno(), 1)
        os.dup2(null.fileno(), 2)
        gc.disable()
        for module in _OWN:
            importlib.import_module(module)
        for package, modules in packages.items():
            if not _imports_cleanly([package, *modules], given["barred"]):
                json.dump({"unsafe": package}, host)
                host.flush()
                os._exit(0)
        gc.freeze()
        gc.enable()
        sys.stdout.flush()
        json.dump({"ready": stamps + _stamps(_files(list(sys.modules)))}, host)


def after_fork() -> None:
    generators.reseed(generators.of_libraries(CodeOrigin(os.getcwd())))


def _files(modules: list[str]) -> list[str]:
    files = (getattr(sys.modules[name], "__dict__", {}).get("__file__") for name in modules)
    return [file for file in files if isinstance(file, str)]


def _stamps(paths: list[str]) -> list[tuple[str, int]]:
    return [(path, os.stat(path).st_mtime_ns) for path in paths if os.path.exists(path)]


def _imports_cleanly(modules: list[str], barred: list[str]) -> bool:
    before, files = set(sys.modules), set(descriptors().values())
    # A warning must come during the run, where pytest reports it or makes it an error.
    with warnings.catch_warnings(record=True) as raised:
        warnings.simplefilter("always")
        try:
            for module in modules:
                importlib.import_module(module)
        except BaseException:
            return False
    added = [name for name in sys.modules if name not in before]
    # Libraries have modules that are named like tests. Those with collected tests are barred.
    kind = CodeOrigin(os.getcwd()).kind_by_place
    return not (
        raised
        or any(name.partition(".")[0] in barred for name in added)
        or any(kind(file) == "project" for file in _files(added))
        or set(descriptors().values()) - files
        or threading.active_count() > 1
        or kernel.threads_that_outlive_a_fork()
    )
