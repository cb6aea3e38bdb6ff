"""Which of a loaded worker's values are compared with another's. The walk itself is native."""

from __future__ import annotations

import contextlib
import contextvars
import datetime
import io
import itertools
import sys
import types
from typing import Any

import pytest

from pytest_warden import _native
from pytest_warden.pytest_api import hooks
from pytest_warden.pytest_api import session as session_api
from pytest_warden.runtime.code_origin import CodeOrigin
from pytest_warden.runtime.forking import generators, kernel

# These values differ between any two loads, and sharing them harms no test.
_HARMLESS = {
    # Bookkeeping of Python's and pytest's.
    *("logging._startTime", "threading._main_thread", "threading._active", "posix.environ"),
    *("sys.orig_argv", "sys.path_importer_cache", "linecache.cache", "os.environb"),
    *("tempfile._name_sequence", "multiprocessing.process._current_process", "config._inicache"),
    # Copies of the environment and of the pid, and the time of the start, for messages.
    *("wsgiref.handlers.BaseHandler", "execnet.gateway_base.pid", "config._benchmarksession"),
    # An early draft of the options, with pytest-random-order's unused default seed.
    "config.known_args_namespace",
    # Plugins named by id(), a multipart boundary, and the baseline of cpu_percent().
    *("allure_commons._core.MetaPluginManager", "langsmith._internal._constants._BOUNDARY"),
    *("langsmith._internal._background_thread._BOUNDARY", "langsmith.client._BOUNDARY"),
    *("psutil._last_cpu_times", "psutil._last_cpu_times_2"),
    *("psutil._last_per_cpu_times", "psutil._last_per_cpu_times_2"),
    # The modification times of the folders on sys.path, by which a cache is kept.
    "importlib.metadata.FastPath",
    *("billiard.process._current_process", "hypothesis.internal.observability._imported_at"),
    *("joblib._multiprocessing_helpers._rand", "joblib._multiprocessing_helpers.name"),
    *("numpy.f2py.rules.generationtime", "numpy.f2py.rules.module_rules"),
    "hypothesis.internal.conjecture.junkdrawer._gc_cumulative_time",
    "hypothesis.internal.conjecture.junkdrawer._gc_start",
    # The last member of a set that is ordered by address.
    "scipy.sparse._data.name",
    # Hashes of addresses.
    "trio._core._ki._CODE_KI_PROTECTION_STATUS_WMAP",
    # coverage.py, which gives each process a data file of its own.
    *("threading._trace_hook", "plugin.pytest_cov.plugin.CovPlugin", "coverage.control.Coverage"),
    *(
        "coverage.collector.Collector",
        "$coverage.debug.DebugOutputFile.the_one.the_one_and_is_interim",
    ),
    # What each fork is given anew.
    *("os.environ", "config.workerinput", "config._tmp_path_factory", "config._tmpdirhandler"),
    *("config.option.basetemp", "environ.PYTEST_XDIST_WORKER"),
}
# OpenTelemetry makes the keys of its context unique within a process, with a uuid in each.
_WITH_CONTEXT_KEYS = ("opentelemetry.", "fastapi.telemetry.")
_RANGE_ITERATOR = type(iter(range(0)))
_NATIVE = (
    *(datetime.date, datetime.time, datetime.timedelta, bytearray, complex, range),
    *(io.BytesIO, io.StringIO, itertools.count, _RANGE_ITERATOR),
    # Python 3.10 keeps a generator's variables in a frame, which the walk does not enter.
    *((types.GeneratorType,) if sys.version_info < (3, 11) else ()),
)
_NATIVE_IF_LOADED = (
    ("decimal", "Decimal"),
    ("numpy", "generic"),
    ("numpy", "ndarray"),
    ("_hashlib", "HASH"),
)
# How many elements of an array are compared.
_ELEMENTS = 1000

Namespace = tuple[str, dict[str, Any], bool]


class _Rules:
    """The callbacks and tables by which the native heap walk treats each value."""

    def __init__(self) -> None:
        self.harmless = _HARMLESS | {
            f"{module}.{name}"
            for module in list(sys.modules)
            if module.startswith(_WITH_CONTEXT_KEYS)
            for name in dir(sys.modules[module])
            if name.endswith("_KEY")
        }
        ranges = (line.partition(" ")[0].split("-") for line in kernel.mappings())
        self.addresses = [(int(start, 16), int(end, 16)) for start, end in ranges]
        self.generators: list[object] = []
        self._generator_types = generators.kinds()
        loaded = (getattr(sys.modules.get(m), name, None) for m, name in _NATIVE_IF_LOADED)
        self._native = (*_NATIVE, *self._generator_types, *filter(None, loaded))

    def kind(self, kind: type) -> str:
        """Whether values of this type are described, skipped or walked into."""
        if any(base in self._native for base in kind.__mro__):
            return "native"
        is_ours = str(getattr(kind, "__module__", "")).startswith("pytest_warden.")
        is_opaque = is_ours or issubclass(kind, (types.ModuleType, types.FrameType))
        return "opaque" if is_opaque else "container"

    def describe(self, value: Any, in_project: bool) -> object:
        """A comparable form of a value of a native type, or ``None`` to ignore the value."""
        if isinstance(value, self._generator_types):
            self.generators.append(value)
            return None
        # A subclass may refuse any of these.
        with contextlib.suppress(Exception):
            if isinstance(value, (io.BytesIO, io.StringIO)):
                return value.getvalue() if in_project else None
            if isinstance(value, (itertools.count, _RANGE_ITERATOR)):
                # Libraries count what they have done, and a cold load does more than a warm one.
                if not in_project:
                    return None
                return repr(value if isinstance(value, itertools.count) else value.__reduce__())
            if isinstance(value, types.GeneratorType):
                return self._describe_variables(value.gi_frame) if in_project else None
            if hasattr(value, "hexdigest"):
                return value.hexdigest()
            if hasattr(value, "flat"):
                # Libraries keep arrays that were never filled.
                is_data = in_project and not value.dtype.hasobject
                return value.flat[:_ELEMENTS].tobytes() if is_data else None
            return repr(value)
        return None

    def _describe_variables(self, frame: Any) -> str:
        known = (*self._native, int, float, str, bytes)
        values = (value for value in frame.f_locals.values() if isinstance(value, known))
        return repr([self.describe(value, in_project=True) for value in values])


def walk(session: pytest.Session, origin: CodeOrigin) -> tuple[_native.HeapWalk, list[object]]:
    """The digest of each name's values, and the random generators that were met."""
    rules = _Rules()
    modules = {
        id(module): (name, module)
        for name, module in reversed(list(sys.modules.items()))
        if issubclass(type(module), types.ModuleType)
    }
    namespaces: list[Namespace] = []
    skipped = [sys.modules, *session_api.machinery(session)]
    for name, module in reversed(modules.values()):
        names = object.__getattribute__(module, "__dict__")
        if name.partition(".")[0] in ("pytest_warden", "__main__"):
            skipped.append(names)
        else:
            namespaces.append((name, names, origin.module_kind(module) == "project"))
    # A value that the project has imported is the library's.
    namespaces.sort(key=lambda namespace: namespace[2])
    namespaces += _beyond_modules(session)
    return _native.HeapWalk(namespaces, skipped, rules), rules.generators


def _beyond_modules(session: pytest.Session) -> list[Namespace]:
    """The state that no module holds: the environment, options, plugins and session."""
    config = session.config
    context = {variable.name: value for variable, value in contextvars.copy_context().items()}
    plugins = {
        f"{type(plugin).__module__}.{type(plugin).__qualname__}": plugin
        for _, plugin in config.pluginmanager.list_name_plugin()
        if hooks.is_foreign(plugin)
    }
    return [
        ("environ", _native.environment(), True),
        ("process", {**kernel.settings(), "context": context}, True),
        ("config.option", dict(vars(config.option)), True),
        ("config", session_api.added_to(config), True),
        ("plugin", plugins, False),
        ("session", {**session_api.added_to(session), "items": session.items}, True),
    ]
