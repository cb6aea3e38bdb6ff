"""The feature's options, and the properties of a run on which every test depends."""

from __future__ import annotations

import os
import re
import sys
import sysconfig
import tempfile
import warnings
from pathlib import Path
from typing import NamedTuple

import pytest

from pytest_warden.config.values import SWITCH, TEXT, Sources, first
from pytest_warden.pytest_api import parser

# Python, the C library and pytest read these without going through os.environ, or before warden.
_VARIABLES = (
    *("TZ", "LANG", "LANGUAGE", "LC_ALL", "LC_COLLATE", "LC_CTYPE", "LC_MESSAGES", "LC_MONETARY"),
    *("LC_NUMERIC", "LC_TIME", "LD_LIBRARY_PATH", "LD_PRELOAD", "DYLD_LIBRARY_PATH"),
    *("PYTHONHASHSEED", "PYTHONIOENCODING", "PYTEST_PLUGINS", "PYTEST_DISABLE_PLUGIN_AUTOLOAD"),
)
# The options that only choose tests, spread them over workers, or shape reports.
_WITHOUT_EFFECT = re.compile(
    r"warden(?!_leaks|_max_memory).*|poolwatch.*|cov_.*|no_cov.*|json_report.*|allure.*|stepwise.*"
    r"|keyword|markexpr|deselect|ignore|ignore_glob|lf|failedfirst|newfirst|maxfail|collectonly"
    r"|last_failed_no_failures|continue_on_collection_errors|cacheclear|basetemp|debug"
    r"|numprocesses|maxprocesses|maxworkerrestart|dist|distload|tx|loadgroup|testrunuid"
    r"|verbose|no_header|no_summary|fold_skipped|force_short_summary|reportchars|disable_warnings"
    r"|showlocals|tbstyle|xfail_tb|showcapture|fulltrace|color|code_highlight|durations.*|log_file"
    r"|xmlpath|junitprefix|htmlpath|self_contained_html|report_log|session_timeout|usepdb.*"
    r"|splits|group"
)
# The common flags that change neither the collection nor a result.
_FOR_DISPLAY = re.compile(r"-[qvxl]+|-r\w+|--(tb|color|durations)=\w+|--warden(-changed(-why)?)?")
# With one of these, the same command collects other tests from one run to the next.
_WITH_STATE = ("lf", "stepwise", "stepwise_skip", "stepwise_reset")


class Folders(NamedTuple):
    """What paths are stored relative to, and what is left out. See ``warden_changed::Places``."""

    root: Path
    record: Path
    prefix: str
    standard_library: str
    temporary: list[str]
    ignored: list[str]


class ChangedSettings(NamedTuple):
    """The options of ``--warden-changed``."""

    folders: Folders
    # The files and variables on which every test depends.
    declared: list[str]
    always: list[str]
    lists_reasons: bool


def read(given: Sources) -> ChangedSettings | None:
    """``None`` unless the feature is on, and can work."""
    lists_reasons = bool(first(SWITCH, *given.own("changed-why")))
    if not (lists_reasons or first(SWITCH, *given.own("changed"))):
        return None

    def patterns(name: str) -> list[str]:
        texts = (first(TEXT, source) or "" for source in given.own(f"changed-{name}"))
        return [word.strip(",") for text in texts for word in text.split()]

    config = given.config
    root, base_temp = config.rootpath, getattr(given.options, "basetemp", None)
    temporary = [tempfile.gettempdir(), *([os.path.abspath(base_temp)] if base_temp else [])]
    temporary += map(os.path.realpath, list(temporary))
    record = given.own_path("changed-record") or root / ".pytest_warden/dependencies.bin"
    standard_library = os.path.dirname(os.__file__)
    return ChangedSettings(
        folders=Folders(root, record, sys.prefix, standard_library, temporary, patterns("ignore")),
        declared=[*patterns("depends"), *(f"${name}" for name in _VARIABLES)],
        always=patterns("always"),
        lists_reasons=lists_reasons,
    )


def properties(config: pytest.Config) -> list[tuple[str, str]]:
    """Each property's description, and its value."""
    ini, flags = config.inipath, re.sub(r"dont_write_bytecode=\d", "", str(sys.flags))
    return [
        ("the version of Python", f"{sys.version} {sysconfig.get_platform()}"),
        ("Python's flags", f"{flags} {sys.warnoptions} {sys._xoptions}"),
        ("the import path", repr([entry for entry in sys.path if os.path.exists(entry or ".")])),
        ("the working folder", str(config.invocation_params.dir)),
        ("pytest's configuration file", f"{ini} {ini and ini.read_bytes()!r}"),
    ]


def command(given: Sources) -> str | None:
    """What decides which tests are collected. ``None`` if files must not be left out."""
    args = [*map(str, given.config.invocation_params.args), os.environ.get("PYTEST_ADDOPTS", "")]
    # pytest would not find a test whose file is left out.
    names_tests = any("::" in path for path in given.options.file_or_dir)
    is_shard = any(value for _, value in given.own("shard"))
    if names_tests or is_shard or any(vars(given.options).get(name) for name in _WITH_STATE):
        return None
    return repr([arg for arg in args if not _FOR_DISPLAY.fullmatch(arg)])


def options_with_effect(config: pytest.Config) -> str:
    """The given options that can change a test's result, as text."""
    given = parser.given_options(config)
    text = repr(sorted((k, repr(v)) for k, v in given.items() if not _WITHOUT_EFFECT.fullmatch(k)))
    return re.sub(r" at 0x[0-9a-fA-F]+", "", text)


def is_measuring_coverage(given: Sources) -> bool:
    options = vars(given.options)
    measurement = getattr(sys.modules.get("coverage"), "Coverage", None)
    is_asked = options.get("cov_source") and not options.get("no_cov")
    return bool(is_asked or (measurement and measurement.current()))


def compiles(given: Sources, source: Path) -> bool:
    """Whether the file gets past the compiler, whose warnings a filter may make errors."""
    configured = given.config.getini("filterwarnings")
    filters = [*sys.warnoptions, *configured, *(given.options.pythonwarnings or ())]
    with warnings.catch_warnings():
        warnings.simplefilter("error" if any(it.startswith("e") for it in filters) else "ignore")
        try:
            compile(source.read_bytes(), str(source), "exec", dont_inherit=True)
        except (SyntaxError, ValueError, RecursionError):
            return False
    return True
