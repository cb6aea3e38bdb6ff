"""Running a function in one process, and sharing its value with the others through a file."""

from __future__ import annotations

import atexit
import base64
import contextlib
import functools
import hashlib
import inspect
import json
import os
import pickle
import sys
import traceback
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import pytest

from pytest_warden import _native
from pytest_warden.features.run_once import owner as owners
from pytest_warden.features.run_once.owner import Owner
from pytest_warden.runtime import private

_OUTCOMES: dict[str, type[BaseException]] = {
    "skip": pytest.skip.Exception,
    "xfail": pytest.xfail.Exception,
    "fail": pytest.fail.Exception,
}


class RunOnceError(Exception):
    """The value or the error of ``fn`` cannot be shared."""


class _ThisProcess:
    """The owner outside a worker."""

    def __init__(self, register: Callable[[Callable[[], None]], object]) -> None:
        self._register = register

    def setting_up(self) -> contextlib.AbstractContextManager[object]:
        return contextlib.nullcontext()

    def defer(self, key: str, teardown: Callable[[], None]) -> None:
        self._register(teardown)


def run_once(key: str, base_dir: str | os.PathLike[str], fn: Callable[[], Any]) -> Any:
    """Runs ``fn`` once among all processes that share ``base_dir``. Each gets its JSON value.

    If ``fn`` raises, every caller gets that error. If its process dies, the next caller runs it.
    A generator's first value is shared. The rest of it runs after the last test under
    ``--warden``, and otherwise when the process that started it exits.
    """
    return _run_once(key, Path(base_dir), fn, owners.in_worker or _ThisProcess(atexit.register))


@contextlib.contextmanager
def for_session(request: pytest.FixtureRequest) -> Iterator[Callable[..., Any]]:
    base: Path = request.getfixturevalue("tmp_path_factory").getbasetemp()
    # Each worker's temporary folder is directly inside the run's.
    folder = (base.parent if hasattr(request.config, "workerinput") else base) / "warden-run-once"
    with contextlib.ExitStack() as teardowns:
        in_worker = request.config.pluginmanager.has_plugin("warden-worker")
        owner = (in_worker and owners.in_worker) or _ThisProcess(teardowns.callback)
        yield lambda key, fn: _run_once(key, folder, fn, owner)


def _run_once(key: str, folder: Path, fn: Callable[[], Any], owner: Owner) -> Any:
    __tracebackhide__ = True
    if not isinstance(key, str):
        raise TypeError(f"the key of run_once must be a string, not {key!r}")
    private.ensure_folder(folder)
    name = hashlib.sha256(key.encode("utf-8", "surrogatepass")).hexdigest()[:32]
    record = folder / f"{name}.json"
    with _native.FileLock(folder / f"{name}.lock"):
        if not record.exists():
            try:
                with owner.setting_up():
                    shared = {"value": _produce(key, fn, owner)}
            except (Exception, pytest.skip.Exception, pytest.fail.Exception) as error:
                # A timeout is not shared: the next caller runs the function again.
                if not getattr(error, "ends_worker", False):
                    _publish(record, {"error": _serialise_error(error)})
                raise
            _publish(record, shared)
        shared = json.loads(_read_own(key, record))
    if "error" in shared:
        raise _deserialise_error(key, shared["error"])
    return shared["value"]


def _produce(key: str, fn: Callable[[], object], owner: Owner) -> object:
    __tracebackhide__ = True
    value = fn()
    if inspect.isgenerator(value):
        generator = value
        try:
            value = next(generator)
        except StopIteration:
            raise RunOnceError(f"run_once({key!r}): the generator yielded no value") from None
        owner.defer(key, functools.partial(_finish, key, generator))
    try:
        json.dumps(value)
    except (TypeError, ValueError) as error:
        raise RunOnceError(
            f"run_once({key!r}): the value cannot be shared, because it is not JSON: {error}"
        ) from None
    return value


def _finish(key: str, generator: Iterator[object]) -> None:
    for _ in generator:
        raise RunOnceError(f"run_once({key!r}): the generator yielded a second value")


def _publish(record: Path, shared: Mapping[str, object]) -> None:
    private.write_atomically(record, json.dumps(shared).encode())


def _read_own(key: str, record: Path) -> bytes:
    """Refuses a record that another user put in a shared folder, since an error is unpickled."""
    if sys.platform != "win32":
        trusted = (os.geteuid(), record.parent.stat().st_uid)
        if record.lstat().st_uid not in trusted:
            raise RunOnceError(f"run_once({key!r}): {record} belongs to another user")
    return record.read_bytes()


def _serialise_error(error: BaseException) -> dict[str, str]:
    stored = {"message": str(error), "traceback": "".join(traceback.format_exception(error))}
    for name, kind in _OUTCOMES.items():
        if isinstance(error, kind):
            return {**stored, "outcome": name}
    with contextlib.suppress(Exception):
        stored["pickle"] = base64.b64encode(pickle.dumps(error)).decode()
    return stored


def _deserialise_error(key: str, stored: dict[str, str]) -> BaseException:
    if "outcome" in stored:
        return _OUTCOMES[stored["outcome"]](stored["message"])
    origin = RunOnceError(f"run_once({key!r}) failed in its first caller:\n{stored['traceback']}")
    try:
        error: BaseException = pickle.loads(base64.b64decode(stored["pickle"]))
    except Exception:
        return origin
    error.__cause__ = origin
    return error
