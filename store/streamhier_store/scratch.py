"""Folders for work in progress. They may hold people's texts, so they must not outlast their process."""

import contextlib
import os
import shutil
import sys
import tempfile
import weakref
from pathlib import Path
from typing import BinaryIO

from streamhier_store.pins import pin, retire

_PIN = "streamhier.pin"
in_use: set[Path] = set()  # The files and folders to delete if the process must end without unwinding.


class Scratch:
    """A private folder: a hidden one in `parent`, or else a temporary one. As a context manager it gives its path.

    It is pinned for as long as its process lives, so the next one to come can tell if it was left by a kill.
    """

    def __init__(self, parent: Path | None = None) -> None:
        sweep(parent)
        while True:
            folder = (parent or Path(tempfile.gettempdir())) / f"{_prefix(parent)}{os.urandom(8).hex()}"
            # On Windows, a file that is moved out would take a private folder's permissions with it.
            folder.mkdir(0o777 if parent and sys.platform == "win32" else 0o700)
            in_use.add(folder)
            (folder / _PIN).touch(0o600)
            with contextlib.suppress(FileNotFoundError):  # Another process swept it before it was pinned.
                self.remove = weakref.finalize(self, _remove, folder, pin(folder / _PIN), os.getpid())
                break
        self.path = folder / "work"
        self.path.mkdir()

    def __enter__(self) -> Path:
        return self.path

    def __exit__(self, *_: object) -> None:
        self.remove()


def sweep(parent: Path | None = None) -> None:
    """Delete the scratch folders of dead processes."""
    for folder in (parent or Path(tempfile.gettempdir())).glob(f"{_prefix(parent)}*"):
        if not folder.is_symlink() and retire(folder / _PIN):
            shutil.rmtree(folder, ignore_errors=True)


def delete_all_in_use() -> None:
    for path in [*in_use] * 2:  # Twice, because other threads may still be adding files.
        shutil.rmtree(path, ignore_errors=True)
        with contextlib.suppress(OSError):
            path.unlink()


def _prefix(parent: Path | None) -> str:
    return ".streamhier-" if parent else "streamhier-"


def _remove(folder: Path, held: BinaryIO, owner: int) -> None:
    if os.getpid() == owner:  # A forked child has a copy of the object, but not of the folder.
        shutil.rmtree(folder / "work", ignore_errors=True)  # First, so that a kill meanwhile leaves the pin.
        held.close()
        shutil.rmtree(folder, ignore_errors=True)
        in_use.discard(folder)
