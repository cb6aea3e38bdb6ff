"""Resumes and suspends ``--capture=fd`` around each phase, in one function each.

The descriptors and streams are switched exactly when pytest would switch them. Any state other than
the usual one, as with ``capsys`` or after a debugger, is left to pytest.
"""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from typing import Any

import pytest
from _pytest import capture

from pytest_warden import _native
from pytest_warden.fastpath.patcher import Known, Patcher

_PHASES = ("setup", "call", "teardown")
KNOWN: Known = {
    "_pytest.capture": (
        *(f"CaptureManager.pytest_runtest_{phase}" for phase in _PHASES),
        *("CaptureManager.item_capture", "CaptureManager.read_global_capture"),
        *("CaptureManager.resume_global_capture", "CaptureManager.suspend_global_capture"),
        *("CaptureManager.activate_fixture", "CaptureManager.deactivate_fixture"),
        *("MultiCapture.resume_capturing", "MultiCapture.suspend_capturing"),
        *("MultiCapture.readouterr", "FDCaptureBase.resume", "FDCaptureBase.suspend"),
        *("SysCaptureBase.resume", "SysCaptureBase.suspend"),
    )
}


def install(patcher: Patcher) -> None:
    manager = patcher.plugin("capturemanager", capture.CaptureManager)
    both = manager and manager._global_capturing
    if not (both and type(both.out) is type(both.err) is capture.FDCapture):
        return
    out, err = both.out, both.err
    # pyfakefs replaces the name ``os`` in every module but pytest's.
    module: Any = capture
    sys_out: Any = out.syscapture
    sys_err: Any = err.syscapture

    def are_all(state: str) -> bool:
        is_same = out._state == err._state == sys_out._state == sys_err._state == state
        return is_same and manager._global_capturing is both

    def enter(when: str, item: pytest.Item) -> Callable[[object], object] | None:
        is_unusual = manager._capture_fixture or both._in_suspended
        if is_unusual or not are_all("suspended") or out.tmpfile.closed or err.tmpfile.closed:
            return None
        sys.stdout, sys.stderr = sys_out.tmpfile, sys_err.tmpfile
        module.os.dup2(out.tmpfile.fileno(), 1)
        module.os.dup2(err.tmpfile.fileno(), 2)
        both._state = out._state = err._state = sys_out._state = sys_err._state = "started"
        return functools.partial(leave, when, item)

    def leave(when: str, item: pytest.Item, result: Any) -> Any:
        if manager._capture_fixture:
            manager.deactivate_fixture()
        if are_all("started"):
            sys.stdout, sys.stderr = sys_out._old, sys_err._old
            module.os.dup2(out.targetfd_save, 1)
            module.os.dup2(err.targetfd_save, 2)
            both._state = out._state = err._state = sys_out._state = sys_err._state = "suspended"
            printed, errors = out.snap(), err.snap()
        else:
            manager.suspend_global_capture(in_=False)
            printed, errors = manager.read_global_capture()
        if printed or errors:
            item.add_report_section(when, "stdout", printed)
            item.add_report_section(when, "stderr", errors)
        return result

    for phase in _PHASES:
        make = functools.partial(_native.Wrapper, functools.partial(enter, phase))
        patcher.replace_hook(manager, f"pytest_runtest_{phase}", make)
