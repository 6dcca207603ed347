"""Making writes durable, and replacing a file in one step, on each system."""

import contextlib
import os
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

if sys.platform != "win32":
    import fcntl

Result = TypeVar("Result")
_PAUSES = (0.001, 0.01, 0.03, *[0.1] * 20)


def sync(descriptor: int) -> None:
    if sys.platform == "darwin":
        # There, fsync leaves the data in the drive's own cache. Some network file systems offer nothing more.
        with contextlib.suppress(OSError):
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
            return
    os.fsync(descriptor)


def sync_file(path: Path) -> None:
    with open(path, "r+b", buffering=0) as file:
        sync(file.fileno())


def sync_folder(folder: Path) -> None:
    if os.name == "nt":  # Windows cannot open a folder, and journals its entries itself.
        return
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        sync(descriptor)
    finally:
        os.close(descriptor)


def patiently(step: Callable[[], Result]) -> Result:
    """Windows refuses to replace a file that is open, or to open one that is being replaced. A reader or a virus
    scanner soon lets go, so the step is tried for two seconds."""
    for pause in _PAUSES if sys.platform == "win32" else ():
        try:
            return step()
        except PermissionError:
            time.sleep(pause)
    return step()


def replace(draft: Path, path: Path) -> None:
    try:
        patiently(lambda: os.replace(draft, path))
    except PermissionError as error:
        cause = "the file is read-only, or a program has it open" if sys.platform == "win32" else error.strerror
        raise PermissionError(error.errno, cause, str(path)) from None
