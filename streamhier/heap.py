"""Making glibc return freed memory. Left alone, it keeps up to 64 MB a thread, which counts as resident.

Other allocators return large blocks by themselves, and there this does nothing.
"""

import ctypes
import sys
from functools import cache
from typing import Any

_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3
# Blocks the size of a chunk's arrays are reused, which saves a page fault for every 4 kB of them.
_REUSED_BYTES = 12 << 20


def release() -> None:
    if libc := _glibc():
        libc.malloc_trim(0)


@cache
def _glibc() -> Any:
    libc = ctypes.CDLL(None) if sys.platform == "linux" else None
    if libc is None or not hasattr(libc, "malloc_trim"):
        return None
    libc.mallopt(_MMAP_THRESHOLD, _REUSED_BYTES)
    libc.mallopt(_TRIM_THRESHOLD, 2 * _REUSED_BYTES)
    return libc
