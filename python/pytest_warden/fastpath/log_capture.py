"""Attaches pytest's two log handlers around each phase, with one search for loggers instead of two.

A run with ``--log-level`` or live logs is left to pytest.
"""

from __future__ import annotations

import functools
import logging
from collections.abc import Callable
from types import FunctionType
from typing import Any

import pytest
from _pytest import logging as pytest_logging

from pytest_warden import _native
from pytest_warden.fastpath.patcher import Known, Patcher

_PHASES = ("setup", "call", "teardown")
KNOWN: Known = {
    "_pytest.logging": (
        *(f"LoggingPlugin.pytest_runtest_{phase}" for phase in _PHASES),
        *("LoggingPlugin._runtest_for", "catching_logs", "_LiveLoggingNullHandler"),
    )
}


def install(patcher: Patcher) -> None:
    plugin = patcher.plugin("logging-plugin", pytest_logging.LoggingPlugin)
    if not plugin:
        return
    records_key, handler_key = pytest_logging.caplog_records_key, pytest_logging.caplog_handler_key
    get_logger = logging.getLogger
    if type(get_logger) is not FunctionType or get_logger.__module__ != "logging":
        return

    def enter(when: str, item: pytest.Item) -> Callable[[object], object] | None:
        is_live = type(plugin.log_cli_handler) is not pytest_logging._LiveLoggingNullHandler
        stash = item.stash._storage
        is_usual = logging.getLogger is get_logger and (when == "setup" or records_key in stash)
        if is_live or plugin.log_level is not None or not is_usual:
            return None
        root, logger_type = logging.root, logging.Logger
        if when == "setup":
            stash[records_key] = {}
        loggers: list[logging.Logger] = [root]
        for logger in tuple(root.manager.loggerDict.values()):
            if isinstance(logger, logger_type) and not logger.propagate and logger is not root:
                loggers.append(logger)
        handlers = for_caplog, for_report = plugin.caplog_handler, plugin.report_handler
        for logger in loggers:
            logger.addHandler(for_caplog)
            logger.addHandler(for_report)
        for_caplog.reset()
        for_report.reset()
        stash[records_key][when] = for_caplog.records  # type: ignore[index]
        stash[handler_key] = for_caplog
        return functools.partial(leave, when, item, loggers, handlers)

    def leave(
        when: str, item: pytest.Item, loggers: list[logging.Logger], handlers: Any, _result: object
    ) -> None:
        for_caplog, for_report = handlers
        try:
            if text := for_report.stream.getvalue():
                item.add_report_section(when, "log", text.strip())
        finally:
            # A mock that a fixture has just put in place counts pytest's calls too.
            for _ in handlers if logging.getLogger is not get_logger else ():
                logging.getLogger()
            for logger in loggers:
                logger.removeHandler(for_report)
                logger.removeHandler(for_caplog)
            if when == "teardown":
                del item.stash[records_key], item.stash[handler_key]

    for phase in _PHASES:
        make = functools.partial(_native.Wrapper, functools.partial(enter, phase))
        patcher.replace_hook(plugin, f"pytest_runtest_{phase}", make)
