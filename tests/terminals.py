"""A run on a real pseudo-terminal, which is its controlling one, so that Ctrl-C is a key."""

import contextlib
import fcntl
import os
import pty
import re
import select
import termios

from harness import WAIT_TIMEOUT


class Terminal:
    """Starts pytest on a pseudo-terminal, to read the screen and type keys."""

    def __init__(self, project, *args, **options):
        self._screen, device = pty.openpty()
        project.env["TERM"] = "xterm"
        self.run = project.start(
            *args,
            stdin=device,
            stdout=device,
            stderr=device,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
            **options,
        )
        os.close(device)
        self._raw = b""
        self._seen = 0

    @property
    def text(self):
        text = self._raw.decode(errors="replace").replace("\r", "")
        return re.sub(r"\x1b(\[[0-9;?]*[a-zA-Z]|[=>])", "", text)

    def read(self):
        assert select.select([self._screen], [], [], WAIT_TIMEOUT)[0], self.text
        with contextlib.suppress(OSError):
            self._raw += (more := os.read(self._screen, 65536))
            return bool(more)
        return False

    def has_more(self):
        return bool(select.select([self._screen], [], [], 0)[0])

    def expect(self, text):
        """Returns all that was shown from the last expected text to the end of this one."""
        while text not in self.text[self._seen :]:
            assert self.read(), self.text
        start, self._seen = self._seen, self.text.index(text, self._seen) + len(text)
        return self.text[start : self._seen]

    def echoes(self):
        return bool(termios.tcgetattr(self._screen)[3] & termios.ECHO)

    def type(self, keys):
        os.write(self._screen, keys.encode())

    def wait(self):
        while self.read():
            pass
        result = self.run.wait()
        os.close(self._screen)
        result.out = self.text
        print(result.out)
        return result
