"""Readers pin a version by holding its file, which needs no write access and ends with the process."""

import sys
from pathlib import Path
from typing import BinaryIO

if sys.platform != "win32":
    import fcntl


def pin(path: Path) -> BinaryIO:
    """Keep `path` from being retired until the result is closed. Raises FileNotFoundError if it already was."""
    file = open(path, "rb", buffering=0)  # noqa: SIM115
    try:
        if sys.platform != "win32":
            fcntl.flock(file, fcntl.LOCK_SH)
    except OSError:
        pass  # On a file system without locks, `retire` cannot lock either.
    if not path.exists():
        file.close()
        raise FileNotFoundError(path)
    return file


def retire(path: Path) -> bool:
    """Delete `path` unless a reader has pinned it."""
    try:
        if sys.platform == "win32":
            path.unlink()  # Windows refuses to delete a file that is open.
        else:
            with open(path, "r+b", buffering=0) as file:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                path.unlink()
    except OSError:
        return False
    return True
