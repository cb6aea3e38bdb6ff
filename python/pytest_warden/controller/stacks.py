"""A worker's stacks, from faulthandler's text to a failure that starts where the hang is."""

from __future__ import annotations

import dataclasses
import itertools
import linecache
import re
from collections.abc import Iterator

import pytest

from pytest_warden.runtime.code_origin import CodeOrigin, is_runner_file, library_name

_HEADING = re.compile(r"(Current thread|Thread|Task|Stack) ?(.*?) ?\(most recent call first\):")
_FRAME = re.compile(r'  File "(.*)", line (\d+|\?\?\?) in (.*)')
_NAME = re.compile(r"Name (0x\w+) (.*)")
_IMPORT_OR_THREADING = re.compile(r"<frozen importlib|[/\\]threading\.py$")
_ESCAPE = re.compile(r"\\(x[89a-f][0-9a-f]|u[0-9a-f]{4}|U[0-9a-f]{8})")
# The lines that are shown as they are.
_NOTES = ("Fatal Python error", "Windows fatal", "No stack:")
# What faulthandler prints for the exception by which a Windows worker requests a dump.
_OWN_EXCEPTION = "Windows fatal exception: code 0xe0575244"

Frame = tuple[str, int, str]


class StackStyle:
    """Shows the user's frames and folds those of libraries, unless ``--full-trace`` is given."""

    def __init__(self, config: pytest.Config) -> None:
        self._kind = CodeOrigin(str(config.rootpath)).kind
        self._is_full = config.getoption("fulltrace", False)

    def is_users(self, frame: Frame) -> bool:
        return self._kind(frame[0]) == "project" and not is_runner_file(frame[0])

    def folded(self, frames: list[Frame]) -> Iterator[Frame | str]:
        """Replaces each run of library frames with one line.

        The innermost frame stays, because it shows what is being waited for.
        """
        for is_users, group in itertools.groupby(frames[:-1], self.is_users):
            run = list(group)
            if is_users or self._is_full or len(run) == 1:
                yield from run
            else:
                names = dict.fromkeys(library_name(path) for path, _, _ in run)
                yield f"  ... {len(run)} frames in {', '.join(names)}"
        yield from frames[-1:]


@dataclasses.dataclass
class _Stack:
    """The frames of one thread or task, innermost first."""

    title: str
    frames: list[Frame]

    @property
    def is_main(self) -> bool:
        return any(is_runner_file(path) for path, _, _ in self.frames)

    def own_frames(self) -> list[Frame]:
        """The frames from where pytest last called other code, outermost first."""
        kept: list[Frame] = []
        for frame in self.frames:
            if not is_runner_file(frame[0]):
                kept.append(frame)
            elif any(not _IMPORT_OR_THREADING.search(path) for path, _, _ in kept):
                break
        kept = [frame for frame in kept if not frame[0].startswith("<frozen importlib")]
        return (kept or self.frames)[::-1]


class Stacks:
    """The stacks of a worker's threads and tasks, parsed from faulthandler's output."""

    def __init__(self, text: str) -> None:
        self._notes: list[str] = []
        self._names: dict[int, str] = {}
        stacks: dict[str, _Stack] = {}
        frames: list[Frame] = []
        for line in text.splitlines():
            if heading := _HEADING.fullmatch(line):
                frames = []
                is_task = heading[1] == "Task"
                title = f"Task {heading[2]}" if is_task else f"Thread {heading[2]}"
                # A later dump of a thread replaces the earlier. Tasks may share a name.
                key = f"{title} {len(stacks)}" if is_task else title
                stacks[key] = _Stack(title, frames)
            elif frame := _FRAME.fullmatch(line):
                number = int(frame[2]) if frame[2].isdigit() else 0
                frames.append((_unescape(frame[1]), number, _unescape(frame[3])))
            elif name := _NAME.fullmatch(line):
                self._names[int(name[1], 16)] = _unescape(name[2])
            elif line.startswith(_NOTES) and line != _OWN_EXCEPTION:
                self._notes.append(line)
        # A thread without frames runs no Python, such as the one that asked for the dump.
        self._stacks = sorted((s for s in stacks.values() if s.frames), key=lambda s: not s.is_main)

    def main_frames(self) -> list[Frame]:
        return self._stacks[0].own_frames() if self._stacks else []

    def _users_first(self, style: StackStyle) -> list[_Stack]:
        return sorted(self._stacks, key=lambda s: not any(map(style.is_users, s.own_frames())))

    def innermost(self, style: StackStyle) -> Frame | None:
        """The user's line that was running, or failing that a library's."""
        frames = self._users_first(style)[0].own_frames() if self._stacks else []
        return next(itertools.chain(filter(style.is_users, frames[::-1]), frames[::-1]), None)

    def lines(self, style: StackStyle | None) -> list[str]:
        """The stacks as a traceback. Without a style, every frame is shown."""
        lines = [*self._notes, ""] if self._notes else []
        for stack in self._users_first(style) if style else self._stacks:
            lines.append(f"{self._title(stack)} (most recent call last):")
            for frame in style.folded(stack.own_frames()) if style else stack.own_frames():
                lines += [frame] if isinstance(frame, str) else _frame_lines(*frame)
            lines.append("")
        return lines

    def _title(self, stack: _Stack) -> str:
        ident = re.match(r"Thread (0x[0-9a-f]+)", stack.title)
        name = self._names.get(int(ident[1], 16)) if ident else None
        if name:
            return f"Thread {name}"
        return "Main thread" if stack.is_main else stack.title


def _frame_lines(path: str, number: int, function: str) -> list[str]:
    source = linecache.getline(path, number).strip()
    place = f'  File "{path}", line {number}, in {function}'
    return [place, f"    {source}"] if source else [place]


def _unescape(text: str) -> str:
    return _ESCAPE.sub(lambda match: chr(min(int(match[1][1:], 16), 0x10FFFF)), text)
