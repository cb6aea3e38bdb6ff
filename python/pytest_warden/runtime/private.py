"""Folders and files that other local users cannot open. Use them for tokens, locals and output."""

from __future__ import annotations

import contextlib
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from pytest_warden import _native


def new_temp_folder(parent: str | None = None) -> Path:
    """The caller removes the folder."""
    return _native.private_temp_folder(parent or tempfile.gettempdir())


@contextlib.contextmanager
def temp_folder() -> Iterator[Path]:
    folder = new_temp_folder()
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def ensure_folder(folder: Path) -> None:
    """A folder that exists is the user's, and keeps its permissions."""
    if not folder.is_dir():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with contextlib.suppress(FileExistsError):
            _native.create_private_folder(folder)


def write_atomically(path: Path, content: bytes) -> None:
    # The name is random, so that nobody can have put a file or a link there.
    draft = path.with_name(f".{os.urandom(8).hex()}.tmp")
    try:
        _native.write_private_file(draft, content)
        draft.replace(path)
    except OSError:
        with contextlib.suppress(OSError):
            draft.unlink()
        raise
