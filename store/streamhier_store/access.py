"""Who may read what is written: no one who cannot read all that it was made from.

A file that replaces another also keeps that one's mode, owner and group. Windows has no modes; there a file takes the
permissions of its folder.
"""

import contextlib
import os
import stat
import struct
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from streamhier_store.errors import StoreError
from streamhier_store.versions import MANIFEST, is_store, read_manifest, read_version

_OWNER_WRITES = stat.S_IRUSR | stat.S_IWUSR
_ACL = "system.posix_acl_access"  # On Linux: a version, then a tag, permissions and an id for each entry.
_ACL_OWNER, _ACL_OTHERS = 0x01, 0x20


class _Status(NamedTuple):
    st_mode: int
    st_uid: int
    st_gid: int

    @classmethod
    def of(cls, path: Path) -> "_Status":
        """With an access control list, the mode's bits for the group are only the most that any entry may give. So
        they are cut down to what every entry does give."""
        status = path.stat()
        mode = status.st_mode
        if sys.platform == "linux":
            with contextlib.suppress(OSError):  # It has no list.
                for tag, permissions, _ in struct.iter_unpack("<HHI", os.getxattr(path, _ACL)[4:]):
                    if tag not in (_ACL_OWNER, _ACL_OTHERS):
                        mode &= ~stat.S_IRWXG | permissions << 3
        return cls(mode, status.st_uid, status.st_gid)


@dataclass(frozen=True)
class Access:
    groups: frozenset[int] | None = None  # Those that may read, besides the owner. None is anyone.
    earlier: _Status | None = None  # of the file that is replaced

    @classmethod
    def of(cls, sources: Iterable[Path], target: Path, earlier: Path | None = None) -> "Access":
        """For a `target` that is made from these files, folders and models, and replaces `earlier`."""
        groups = None
        for status in _guards(sources, target) if sys.platform != "win32" else ():
            group, others = (
                (stat.S_IXGRP, stat.S_IXOTH) if stat.S_ISDIR(status.st_mode) else (stat.S_IRGRP, stat.S_IROTH)
            )
            if not (status.st_mode & group and status.st_mode & others):
                allowed = frozenset([status.st_gid] if status.st_mode & group else [])
                if not (groups := allowed if groups is None else groups & allowed):
                    break
        return cls(groups, _Status.of(earlier) if earlier and earlier.exists() else None)

    def opener(self, path: str, flags: int) -> int:
        """For `open`. The file has its mode before it has any content."""
        descriptor = os.open(path, flags, 0o600 if self.earlier else 0o666 & self._mask(None))
        self.give(Path(path))
        return descriptor

    def give(self, path: Path, *, writable: bool = True) -> None:
        """To a new file, or to a draft."""
        if self.earlier and sys.platform != "win32":
            with contextlib.suppress(OSError):
                os.chown(path, -1, self.earlier.st_gid)
                os.chown(path, self.earlier.st_uid, -1)
            mode, group = stat.S_IMODE(self.earlier.st_mode) | writable * _OWNER_WRITES, path.stat().st_gid
            if group != self.earlier.st_gid:  # Another group gets no more than anyone had.
                mode &= ~stat.S_IRWXG | (mode & stat.S_IRWXO) << 3
            _set_mode(path, mode & self._mask(group))
        else:
            self.restrict(path)

    def restrict(self, path: Path) -> None:
        if self.groups is not None and (path.is_file() or path.is_dir()):  # A device is not ours to change.
            status = path.stat()
            _set_mode(path, stat.S_IMODE(status.st_mode) & self._mask(status.st_gid))

    def _mask(self, group: int | None) -> int:
        """None is the group of a file that is yet to be made."""
        if self.groups is None:
            return 0o7777
        return 0o7770 if self.groups and group in (None, *self.groups) else 0o7700


def _set_mode(path: Path, mode: int) -> None:
    with contextlib.suppress(PermissionError):  # FAT and some shares have one mode for all their files.
        path.chmod(mode)


def _guards(sources: Iterable[Path], target: Path) -> Iterator[_Status]:
    """The files and folders that a reader must be let into. A folder above the target guards that too, and the mode of
    a pipe says nothing of what comes through it."""
    seen = set(Path(os.path.realpath(target)).parents)
    for source in sources:
        with contextlib.suppress(OSError, StoreError):  # What cannot be read is reported by its reader.
            for file in _files(source):
                real = Path(os.path.realpath(file))
                for path in (real, *real.parents):
                    if path in seen:
                        break
                    seen.add(path)
                    yield _Status.of(path)


def _files(source: Path) -> Iterator[Path]:
    if source.is_file():
        yield source
    elif source.is_dir() and is_store(source):
        yield from _files(source / MANIFEST)
        if number := read_manifest(source).current:
            yield from (segment.path for segment in read_version(source, number).segments.values())
    elif source.is_dir():
        for folder, inner, names in os.walk(source):
            inner[:] = [name for name in inner if not name.startswith(".") and not is_store(Path(folder, name))]
            yield from filter(Path.is_file, (Path(folder, name) for name in names if not name.startswith(".")))
