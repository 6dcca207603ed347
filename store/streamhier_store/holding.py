"""Open files and folders, by which a reader keeps its version whatever becomes of the path."""

import os
import sys
import threading
import weakref
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import BinaryIO

_WINDOWS_OPEN_FILES = 8192
_SHARE = 4  # All the versions of a process together hold one in so many of the files that it may open.


class OpenFile:
    """Read by position, so that threads and forked processes can share it. It closes when nothing refers to it."""

    def __init__(self, path: Path | str, folder: int | None = None) -> None:
        """With a `folder`, which is a descriptor, the path is relative to that."""
        self._file = open(path, "rb", buffering=0, opener=partial(os.open, dir_fd=folder))  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._seeking = threading.Lock()
        self._as_opened = self._stamp()

    @property
    def size(self) -> int:
        return self._stamp()[0]

    @property
    def overwritten(self) -> bool:
        return self._stamp() != self._as_opened

    def read_into(self, buffer: memoryview, offset: int) -> int:
        if sys.platform != "win32":
            return os.preadv(self._file.fileno(), [buffer], offset)
        with self._seeking:  # Windows has no positioned read, and no fork.
            self._file.seek(offset)
            return self._file.readinto(buffer)

    def _stamp(self) -> tuple[int, int]:
        status = os.fstat(self._file.fileno())
        return status.st_size, status.st_mtime_ns


_kept: weakref.WeakSet[OpenFile] = weakref.WeakSet()


class Hold:
    """A pinned version's way to its segments. Their folder is open, so it may be renamed; and the files that are kept
    open may even be deleted. Windows cannot open a folder, but refuses to rename one that holds an open file."""

    def __init__(self, folder: Path, pin: BinaryIO) -> None:
        self._path, self._pin = folder, pin
        self._files: dict[str, OpenFile] = {}
        self._folder: int | None = None
        weakref.finalize(self, pin.close)
        if sys.platform != "win32" and folder.is_dir():
            self._folder = os.open(folder, os.O_RDONLY)
            weakref.finalize(self, os.close, self._folder)

    @property
    def deleted(self) -> bool:
        """No writer deletes a pinned version, so someone has deleted the model."""
        return os.fstat(self._pin.fileno()).st_nlink == 0

    @property
    def in_place(self) -> bool:
        """Whether the path still leads to this folder."""
        if self._folder is None:
            return True
        return self._path.exists() and os.path.samestat(self._path.stat(), os.fstat(self._folder))

    def open(self, name: str) -> OpenFile:
        return self._files.get(name) or OpenFile(self._path / name if self._folder is None else name, self._folder)

    def keep(self, names: Iterable[str]) -> None:
        """Keep as many of these open as the process can spare. The others are opened for each read."""
        for name in list(names)[: max(0, _most_open_files() // _SHARE - len(_kept))]:
            try:
                self._files[name] = self.open(name)
            except OSError:
                continue  # The first read of it will say what is wrong.
            _kept.add(self._files[name])


def _most_open_files() -> int:
    if sys.platform == "win32":
        return _WINDOWS_OPEN_FILES
    import resource

    limit = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    return sys.maxsize if limit == resource.RLIM_INFINITY else limit
