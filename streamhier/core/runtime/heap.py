"""Making glibc return freed memory. Left alone, it keeps up to 64 MB a thread, which counts as resident.

Other allocators return large blocks by themselves, and there this does nothing.
"""

import ctypes
import math
import sys
from functools import cache
from typing import Any

_TRIM_THRESHOLD, _MMAP_THRESHOLD, _ARENA_MAX = -1, -3, -8
# Blocks the size of a chunk's arrays are reused, which saves a page fault for every 4 kB of them.
_REUSED_BYTES = 12 << 20


def cap() -> float:
    """The operating system's limit on this process's data (`ulimit -d`), which counts memory mapped but not in use."""
    if sys.platform != "linux":
        return math.inf
    import resource

    limit = resource.getrlimit(resource.RLIMIT_DATA)[0]
    return math.inf if limit == resource.RLIM_INFINITY else limit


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
    if cap() < math.inf:  # A thread's own arena stays mapped at the largest that it ever was.
        libc.mallopt(_ARENA_MAX, 1)
    return libc
