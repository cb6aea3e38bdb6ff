"""A worker's stacks, from faulthandler's text to a failure that starts where the hang is."""

from __future__ import annotations

import dataclasses
import linecache
import re

_HEADING = re.compile(r"(Current thread|Thread|Task|Stack) ?(.*?) ?\(most recent call first\):")
_FRAME = re.compile(r'  File "(.*)", line (\d+|\?\?\?) in (.*)')
_NAME = re.compile(r"Name (0x\w+) (.*)")
_RUNNER = re.compile(r"[/\\](_pytest|pluggy|pytest_warden)[/\\]")
_PLUMBING = re.compile(r"<frozen importlib|[/\\]threading\.py$")
_ESCAPE = re.compile(r"\\(x[89a-f][0-9a-f]|u[0-9a-f]{4}|U[0-9a-f]{8})")
# faulthandler's words for the exception with which a Windows worker asks it to write.
_OWN_EXCEPTION = "Windows fatal exception: code 0xe0575244"

Frame = tuple[str, int, str]


@dataclasses.dataclass
class _Stack:
    title: str
    frames: list[Frame]

    @property
    def is_main(self) -> bool:
        return any(_RUNNER.search(path) for path, _, _ in self.frames)

    def own_frames(self) -> list[Frame]:
        """Outermost first, from where pytest last handed over control."""
        kept: list[Frame] = []
        for frame in self.frames:
            if not _RUNNER.search(frame[0]):
                kept.append(frame)
            elif any(not _PLUMBING.search(path) for path, _, _ in kept):
                break
        kept = [frame for frame in kept if not frame[0].startswith("<frozen importlib")]
        return (kept or self.frames)[::-1]


class Stacks:
    def __init__(self, text: str) -> None:
        self._fatal: list[str] = []
        self._names: dict[int, str] = {}
        stacks: dict[str, _Stack] = {}
        frames: list[Frame] = []
        for line in text.splitlines():
            if heading := _HEADING.fullmatch(line):
                frames = []
                title = f"{'Task' if heading[1] == 'Task' else 'Thread'} {heading[2]}"
                stacks[title] = _Stack(title, frames)
            elif frame := _FRAME.fullmatch(line):
                number = int(frame[2]) if frame[2].isdigit() else 0
                frames.append((_unescape(frame[1]), number, _unescape(frame[3])))
            elif name := _NAME.fullmatch(line):
                self._names[int(name[1], 16)] = _unescape(name[2])
            elif (
                line.startswith(("Fatal Python error", "Windows fatal")) and line != _OWN_EXCEPTION
            ):
                self._fatal.append(line)
        # A thread without frames runs no Python, such as the one that asked for the dump.
        self._stacks = sorted((s for s in stacks.values() if s.frames), key=lambda s: not s.is_main)

    def main_frames(self) -> list[Frame]:
        return self._stacks[0].own_frames() if self._stacks else []

    def innermost(self) -> Frame | None:
        return self.main_frames()[-1] if self._stacks else None

    def lines(self) -> list[str]:
        lines = [*self._fatal, ""] if self._fatal else []
        for stack in self._stacks:
            lines.append(f"{self._title(stack)} (most recent call last):")
            for path, number, function in stack.own_frames():
                lines.append(f'  File "{path}", line {number}, in {function}')
                if source := linecache.getline(path, number).strip():
                    lines.append(f"    {source}")
            lines.append("")
        return lines

    def _title(self, stack: _Stack) -> str:
        ident = re.match(r"Thread (0x[0-9a-f]+)", stack.title)
        name = self._names.get(int(ident[1], 16)) if ident else None
        return f"Thread {name}" if name else "Main thread" if stack.is_main else stack.title


def _unescape(text: str) -> str:
    return _ESCAPE.sub(lambda match: chr(min(int(match[1][1:], 16), 0x10FFFF)), text)
