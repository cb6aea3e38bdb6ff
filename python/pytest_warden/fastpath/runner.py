"""Runs the three phases of a test function, with the same hook calls and fewer steps between."""

from __future__ import annotations

import sys
from typing import Any

import pytest
from _pytest import runner, timing

from pytest_warden import _native
from pytest_warden.fastpath.patcher import Known, Patcher

_CALLER = "pluggy._caller" if "pluggy._caller" in sys.modules else "pluggy._hooks"
KNOWN: Known = {
    "_pytest.runner": (
        *("pytest_runtest_protocol", "runtestprotocol", "call_and_report"),
        *("get_reraise_exceptions", "CallInfo.__init__", "CallInfo.from_call"),
    ),
    "_pytest.timing": ("Instant", "Duration"),
    _CALLER: ("HookCaller.__call__",),
}


def _call(hook: Any, arguments: dict[str, object], is_first_result: bool = False) -> Any:
    return hook._hookexec(hook.name, hook._hookimpls.copy(), arguments, is_first_result)


def _run_phase(item: pytest.Item, when: Any, name: str, arguments: dict[str, object]) -> Any:
    ihook = item.ihook
    hook = getattr(ihook, name)
    result = excinfo = None
    start, began = timing.time(), timing.perf_counter()
    try:
        result = hook._hookexec(name, hook._hookimpls.copy(), arguments, False)
    except BaseException as error:
        # pytest would show this frame, which it does not know as one of its own.
        if error.__traceback__ and error.__traceback__.tb_next:
            error.__traceback__ = error.__traceback__.tb_next
        excinfo = pytest.ExceptionInfo.from_exception(error)
        if isinstance(error, runner.get_reraise_exceptions(item.config)):
            raise
    stop, seconds = timing.time(), timing.perf_counter() - began
    call = pytest.CallInfo(result, excinfo, start, stop, seconds, when, _ispytest=True)
    report = _call(ihook.pytest_runtest_makereport, {"item": item, "call": call}, True)
    _call(ihook.pytest_runtest_logreport, {"report": report})
    if call.excinfo is not None and runner.check_interactive_exception(call, report):
        ihook.pytest_exception_interact(node=item, call=call, report=report)
    return report


def _run_test(item: Any, nextitem: pytest.Item | None) -> Any:
    option = item.config.option
    is_shown = getattr(option, "setupshow", False) or getattr(option, "setuponly", False)
    if is_shown or not isinstance(item, pytest.Function):
        return NotImplemented
    ihook, session = item.ihook, item.session
    _call(ihook.pytest_runtest_logstart, {"nodeid": item.nodeid, "location": item.location})
    if not item._request:
        item._initrequest()
    try:
        if _run_phase(item, "setup", "pytest_runtest_setup", {"item": item}).passed:
            _run_phase(item, "call", "pytest_runtest_call", {"item": item})
        if session.shouldfail or session.shouldstop:
            nextitem = None
        arguments: dict[str, object] = {"item": item, "nextitem": nextitem}
        _run_phase(item, "teardown", "pytest_runtest_teardown", arguments)
    finally:
        vars(item).update(_request=False, funcargs=None)
    _call(ihook.pytest_runtest_logfinish, {"nodeid": item.nodeid, "location": item.location})
    return True


def install(patcher: Patcher) -> None:
    patcher.replace_hook(
        runner, "pytest_runtest_protocol", lambda stock: _native.Shortcut(_run_test, stock)
    )
