"""The frames of code that waits on no thread's stack: coroutines and greenlets."""

from __future__ import annotations

import gc
import sys
import types
from collections.abc import Iterator
from typing import Any

# A name, and its frames, outermost first.
Stack = tuple[str, list[types.FrameType]]


def _awaiting(coroutine: Any) -> list[Any]:
    """The coroutine, the one that it awaits, and so on."""
    chain = []
    while getattr(coroutine, "cr_frame", None):
        chain.append(coroutine)
        coroutine = coroutine.cr_await
    return chain


def _running_tasks() -> list[Any]:
    tasks: Any = sys.modules.get("asyncio.tasks")
    events: Any = sys.modules.get("asyncio.events")
    loop = tasks and events._get_running_loop()
    return list(tasks.all_tasks(loop)) if loop else []


def task_frames() -> Iterator[Stack]:
    """The stacks of the tasks of this thread's asyncio loop."""
    for task in _running_tasks():
        yield task.get_name(), [each.cr_frame for each in _awaiting(task.get_coro())]


def all_frames() -> Iterator[Stack]:
    """The stacks of all suspended coroutines and greenlets, whichever library schedules them.

    The search covers the whole heap, so use it only after a timeout.
    """
    names = {id(task.get_coro()): task.get_name() for task in _running_tasks()}
    greenlet = getattr(sys.modules.get("greenlet"), "greenlet", ())
    chains = []
    awaited: set[int] = set()
    for found in gc.get_objects():
        if type(found) is types.CoroutineType and (found.cr_await or id(found) in names):
            chain = _awaiting(found)
            chains.append(chain)
            awaited.update(map(id, chain[1:]))
        elif issubclass(type(found), greenlet) and (frame := found.gr_frame):
            frames = [frame]
            while frame := frame.f_back:
                frames.append(frame)
            yield "greenlet" if found.parent else "main greenlet", frames[::-1]
    for chain in chains:
        if chain and id(chain[0]) not in awaited:
            yield names.get(id(chain[0]), chain[0].__qualname__), [each.cr_frame for each in chain]
